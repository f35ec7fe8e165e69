-- PostgreSQL's catalogue, in DuckDB. The schema `pg` stands for pg_catalog, and `info` for information_schema, since
-- DuckDB has its own of both. It is built from the tables given_types, given_relations and given_columns.
-- OIDs: 10 is the analyst, 11 pg_catalog, 2200 public, 13000 information_schema and 16384 the database.

CREATE SCHEMA pg;
CREATE SCHEMA info;

-- What this database has none of. Clients join to these, so they need their columns.

CREATE TABLE pg.pg_attrdef (oid BIGINT, adrelid BIGINT, adnum INT, adbin TEXT);
CREATE TABLE pg.pg_auth_members (roleid BIGINT, member BIGINT, grantor BIGINT, admin_option BOOL);
CREATE TABLE pg.pg_collation (
    oid BIGINT, collname TEXT, collnamespace BIGINT, collowner BIGINT, collprovider TEXT, collisdeterministic BOOL,
    collencoding INT, collcollate TEXT, collctype TEXT
);
CREATE TABLE pg.pg_constraint (
    oid BIGINT, conname TEXT, connamespace BIGINT, contype TEXT, condeferrable BOOL, condeferred BOOL,
    convalidated BOOL, conrelid BIGINT, contypid BIGINT, conindid BIGINT, conparentid BIGINT, confrelid BIGINT,
    confupdtype TEXT, confdeltype TEXT, confmatchtype TEXT, conislocal BOOL, coninhcount INT, connoinherit BOOL,
    conkey INT[], confkey INT[], conbin TEXT
);
CREATE TABLE pg.pg_depend (
    classid BIGINT, objid BIGINT, objsubid INT, refclassid BIGINT, refobjid BIGINT, refobjsubid INT, deptype TEXT
);
CREATE TABLE pg.pg_enum (oid BIGINT, enumtypid BIGINT, enumsortorder REAL, enumlabel TEXT);
CREATE TABLE pg.pg_extension (
    oid BIGINT, extname TEXT, extowner BIGINT, extnamespace BIGINT, extrelocatable BOOL, extversion TEXT
);
CREATE TABLE pg.pg_foreign_server (oid BIGINT, srvname TEXT, srvowner BIGINT, srvfdw BIGINT, srvoptions TEXT[]);
CREATE TABLE pg.pg_foreign_table (ftrelid BIGINT, ftserver BIGINT, ftoptions TEXT[]);
CREATE TABLE pg.pg_index (
    indexrelid BIGINT, indrelid BIGINT, indnatts INT, indnkeyatts INT, indisunique BOOL, indisprimary BOOL,
    indisexclusion BOOL, indimmediate BOOL, indisclustered BOOL, indisvalid BOOL, indisready BOOL, indislive BOOL,
    indisreplident BOOL, indkey INT[], indcollation BIGINT[], indclass BIGINT[], indoption INT[], indexprs TEXT,
    indpred TEXT
);
CREATE TABLE pg.pg_indexes (schemaname TEXT, tablename TEXT, indexname TEXT, tablespace TEXT, indexdef TEXT);
CREATE TABLE pg.pg_inherits (inhrelid BIGINT, inhparent BIGINT, inhseqno INT, inhdetachpending BOOL);
CREATE TABLE pg.pg_language (oid BIGINT, lanname TEXT);
CREATE TABLE pg.pg_matviews (
    schemaname TEXT, matviewname TEXT, matviewowner TEXT, tablespace TEXT, hasindexes BOOL, ispopulated BOOL,
    definition TEXT
);
CREATE TABLE pg.pg_opclass (oid BIGINT, opcmethod BIGINT, opcname TEXT, opcnamespace BIGINT, opcdefault BOOL);
CREATE TABLE pg.pg_partitioned_table (partrelid BIGINT, partstrat TEXT, partnatts INT, partattrs INT[]);
CREATE TABLE pg.pg_policy (
    oid BIGINT, polname TEXT, polrelid BIGINT, polcmd TEXT, polpermissive BOOL, polroles BIGINT[], polqual TEXT,
    polwithcheck TEXT
);
CREATE TABLE pg.pg_proc (
    oid BIGINT, proname TEXT, pronamespace BIGINT, proowner BIGINT, prolang BIGINT, prokind TEXT, proretset BOOL,
    provolatile TEXT, pronargs INT, prorettype BIGINT, proargtypes BIGINT[], proallargtypes BIGINT[],
    proargmodes TEXT[], proargnames TEXT[], prosrc TEXT, proacl TEXT[]
);
CREATE TABLE pg.pg_publication (oid BIGINT, pubname TEXT, pubowner BIGINT, puballtables BOOL);
CREATE TABLE pg.pg_publication_rel (oid BIGINT, prpubid BIGINT, prrelid BIGINT);
CREATE TABLE pg.pg_range (rngtypid BIGINT, rngsubtype BIGINT, rngmultitypid BIGINT);
CREATE TABLE pg.pg_rewrite (oid BIGINT, rulename TEXT, ev_class BIGINT, ev_type TEXT, ev_enabled TEXT);
CREATE TABLE pg.pg_sequence (
    seqrelid BIGINT, seqtypid BIGINT, seqstart BIGINT, seqincrement BIGINT, seqmax BIGINT, seqmin BIGINT,
    seqcache BIGINT, seqcycle BOOL
);
CREATE TABLE pg.pg_shdescription (objoid BIGINT, classoid BIGINT, description TEXT);
CREATE TABLE pg.pg_stat_user_tables (relid BIGINT, schemaname TEXT, relname TEXT, n_live_tup BIGINT);
CREATE TABLE pg.pg_statistic_ext (
    oid BIGINT, stxrelid BIGINT, stxname TEXT, stxnamespace BIGINT, stxstattarget INT, stxkeys INT[], stxkind TEXT[]
);
CREATE TABLE pg.pg_trigger (
    oid BIGINT, tgrelid BIGINT, tgparentid BIGINT, tgname TEXT, tgfoid BIGINT, tgenabled TEXT, tgisinternal BOOL,
    tgconstraint BIGINT
);
CREATE TABLE info.table_constraints (
    constraint_catalog TEXT, constraint_schema TEXT, constraint_name TEXT, table_catalog TEXT, table_schema TEXT,
    table_name TEXT, constraint_type TEXT, is_deferrable TEXT, initially_deferred TEXT
);
CREATE TABLE info.key_column_usage (
    constraint_catalog TEXT, constraint_schema TEXT, constraint_name TEXT, table_catalog TEXT, table_schema TEXT,
    table_name TEXT, column_name TEXT, ordinal_position INT, position_in_unique_constraint INT
);
CREATE TABLE info.constraint_column_usage AS
SELECT * EXCLUDE (ordinal_position, position_in_unique_constraint) FROM info.key_column_usage;
CREATE TABLE info.referential_constraints (
    constraint_catalog TEXT, constraint_schema TEXT, constraint_name TEXT, unique_constraint_catalog TEXT,
    unique_constraint_schema TEXT, unique_constraint_name TEXT, match_option TEXT, update_rule TEXT, delete_rule TEXT
);
CREATE TABLE info.routines (
    specific_name TEXT, routine_catalog TEXT, routine_schema TEXT, routine_name TEXT, routine_type TEXT, data_type TEXT
);

-- The one database, and its one user.

CREATE TABLE pg.pg_am AS SELECT 2 AS oid, 'heap' AS amname, 't' AS amtype;
CREATE TABLE pg.pg_tablespace AS
SELECT 1663 AS oid, 'pg_default' AS spcname, 10 AS spcowner, NULL::TEXT[] AS spcacl, NULL::TEXT[] AS spcoptions;
CREATE TABLE pg.pg_database AS
SELECT 16384 AS oid, 'veilsum' AS datname, 10 AS datdba, 6 AS encoding, 'C' AS datcollate, 'C' AS datctype,
    false AS datistemplate, true AS datallowconn, -1 AS datconnlimit, 1663 AS dattablespace, NULL::TEXT[] AS datacl;
CREATE TABLE pg.pg_namespace AS
SELECT oid, nspname, 10 AS nspowner, NULL::TEXT[] AS nspacl
FROM (VALUES (11, 'pg_catalog'), (2200, 'public'), (13000, 'information_schema')) AS schemas (oid, nspname);
CREATE TABLE pg.pg_roles AS
SELECT 10 AS oid, 'analyst' AS rolname, false AS rolsuper, true AS rolinherit, false AS rolcreaterole,
    false AS rolcreatedb, true AS rolcanlogin, false AS rolreplication, false AS rolbypassrls, -1 AS rolconnlimit,
    NULL::TIMESTAMPTZ AS rolvaliduntil, NULL::TEXT[] AS rolconfig;
CREATE TABLE pg.pg_user AS
SELECT rolname AS usename, oid AS usesysid, rolcreatedb AS usecreatedb, rolsuper AS usesuper FROM pg.pg_roles;

-- Types, tables and columns.

CREATE TABLE pg.pg_type AS
SELECT oid, name AS typname, 11 AS typnamespace, 10 AS typowner, size AS typlen, size BETWEEN 1 AND 8 AS typbyval,
    'b' AS typtype, category AS typcategory, true AS typisdefined, ',' AS typdelim, 0 AS typrelid,
    element_oid AS typelem, array_oid AS typarray, if(category = 'A', 'array_in', name || 'in') AS typinput,
    if(category = 'A', 'array_recv', name || 'recv') AS typreceive, if(size < 0, 'x', 'p') AS typstorage,
    false AS typnotnull, 0 AS typbasetype, -1 AS typtypmod, 0 AS typndims, 0 AS typcollation,
    NULL::TEXT AS typdefault, NULL::TEXT[] AS typacl
FROM given_types;

CREATE TABLE pg.pg_attribute AS
SELECT relation AS attrelid, c.name AS attname, type AS atttypid, -1 AS attstattarget, typlen AS attlen,
    place AS attnum, (typcategory = 'A')::INT AS attndims, modifier AS atttypmod, typstorage AS attstorage,
    '' AS attcompression, false AS attnotnull, false AS atthasdef, '' AS attidentity, '' AS attgenerated,
    false AS attisdropped, true AS attislocal, 0 AS attinhcount, 0 AS attcollation, NULL::TEXT[] AS attacl,
    NULL::TEXT[] AS attoptions, NULL::TEXT[] AS attfdwoptions
FROM given_columns c JOIN pg.pg_type t ON t.oid = type ORDER BY relation, place;

CREATE TABLE pg.pg_description AS
SELECT oid AS objoid, 1259 AS classoid, 0 AS objsubid, description FROM given_relations
UNION ALL SELECT relation, 1259, place, description FROM given_columns WHERE description IS NOT NULL;

-- The catalogue's own tables are listed so that casts such as 'pg_class'::regclass find them.
CREATE TABLE pg.pg_class AS
SELECT oid, relname, relnamespace, 0 AS reltype, 0 AS reloftype, 10 AS relowner, if(relkind = 'r', 2, 0) AS relam,
    0 AS reltablespace, 0 AS relpages, -1::REAL AS reltuples, 0 AS reltoastrelid, false AS relhasindex,
    false AS relisshared, 'p' AS relpersistence, relkind,
    (SELECT count(*) FROM given_columns WHERE relation = oid) AS relnatts, 0 AS relchecks, false AS relhasrules,
    false AS relhastriggers, false AS relhassubclass, false AS relrowsecurity, false AS relforcerowsecurity,
    true AS relispopulated, 'd' AS relreplident, false AS relispartition, ['analyst=r/analyst'] AS relacl,
    NULL::TEXT[] AS reloptions, NULL::TEXT AS relpartbound
FROM (
    SELECT oid, name, 2200, kind FROM given_relations
    UNION ALL SELECT 1259, 'pg_class', 11, 'r'
    UNION ALL SELECT 3000 + row_number() OVER (ORDER BY table_name), table_name, 11, 'r'
    FROM duckdb_tables() WHERE schema_name = 'pg' AND table_name <> 'pg_class'
) AS relations (oid, relname, relnamespace, relkind);

CREATE TABLE pg.pg_tables AS
SELECT 'public' AS schemaname, name AS tablename, 'analyst' AS tableowner, NULL::TEXT AS tablespace,
    false AS hasindexes, false AS hasrules, false AS hastriggers, false AS rowsecurity
FROM given_relations WHERE kind = 'r';
CREATE TABLE pg.pg_views AS
SELECT 'public' AS schemaname, name AS viewname, 'analyst' AS viewowner, NULL::TEXT AS definition
FROM given_relations WHERE kind = 'v';

CREATE TABLE info.schemata AS
SELECT 'veilsum' AS catalog_name, nspname AS schema_name, 'analyst' AS schema_owner FROM pg.pg_namespace;
CREATE TABLE info.tables AS
SELECT 'veilsum' AS table_catalog, 'public' AS table_schema, name AS table_name,
    if(kind = 'v', 'VIEW', 'BASE TABLE') AS table_type, 'NO' AS is_insertable_into, 'NO' AS is_typed
FROM given_relations;
CREATE TABLE info.views AS
SELECT table_catalog, table_schema, table_name, NULL::TEXT AS view_definition, 'NONE' AS check_option,
    'NO' AS is_updatable, is_insertable_into
FROM info.tables WHERE table_type = 'VIEW';
CREATE TABLE info.table_privileges AS
SELECT 'analyst' AS grantor, 'analyst' AS grantee, table_catalog, table_schema, table_name,
    'SELECT' AS privilege_type, 'NO' AS is_grantable
FROM info.tables;
CREATE TABLE info.columns AS
SELECT 'veilsum' AS table_catalog, 'public' AS table_schema, r.name AS table_name, c.name AS column_name,
    place AS ordinal_position, NULL::TEXT AS column_default, 'YES' AS is_nullable,
    if(category = 'A', 'ARRAY', title) AS data_type, NULL::INT AS character_maximum_length,
    NULL::INT AS character_octet_length,
    CASE WHEN modifier > 0 THEN (modifier - 4) >> 16 ELSE MAP {'int8': 64, 'float4': 24, 'float8': 53}[t.name] END
        AS numeric_precision,
    CASE WHEN t.name = 'numeric' THEN 10 WHEN category = 'N' THEN 2 END AS numeric_precision_radix,
    CASE WHEN modifier > 0 THEN (modifier - 4) & 65535 WHEN t.name = 'int8' THEN 0 END AS numeric_scale,
    CASE WHEN t.name = 'date' THEN 0 WHEN category IN ('D', 'T') THEN 6 END AS datetime_precision,
    NULL::TEXT AS collation_name, NULL::TEXT AS domain_name, 'veilsum' AS udt_catalog, 'pg_catalog' AS udt_schema,
    t.name AS udt_name, 'NO' AS is_identity, NULL::TEXT AS identity_generation, 'NEVER' AS is_generated,
    NULL::TEXT AS generation_expression, 'NO' AS is_updatable
FROM given_columns c JOIN given_relations r ON r.oid = relation JOIN given_types t ON t.oid = type
ORDER BY relation, place;

-- Names and OIDs. A look-up indexes a map from outside its subquery, whose columns would capture the argument's names.

CREATE MACRO quote_ident(name) AS CASE
    WHEN regexp_full_match(name, '[a-z_][a-z0-9_]*') AND NOT list_contains(
        (SELECT list(keyword_name) FROM duckdb_keywords() WHERE keyword_category = 'reserved'), name
    ) THEN name
    ELSE '"' || replace(name, '"', '""') || '"' END;
CREATE MACRO quote_literal(value) AS '''' || replace(value::TEXT, '''', '''''') || '''';
CREATE MACRO unquoted(name) AS
    if(name LIKE '"%"', replace(name[2:-2], '""', '"'), lower(name));
CREATE MACRO parse_ident(name) AS
    list_transform(regexp_extract_all(name, '("[^"]*")+|[^.\s]+'), lambda part: unquoted(part));
CREATE MACRO unqualified(name) AS
    unquoted(regexp_replace(name::TEXT, '^("?veilsum"?\.)?"?(public|pg_catalog)"?\.', ''));

CREATE MACRO to_regclass(name) AS
    coalesce(try_cast(name AS BIGINT), (SELECT map(list(relname), list(oid)) FROM (
        SELECT DISTINCT ON (relname) * FROM pg.pg_class ORDER BY relname, oid
    ))[unqualified(name)]);
CREATE MACRO to_regtype(name) AS
    coalesce(try_cast(name AS BIGINT), (SELECT map(list(spelling), list(oid)) FROM (
        SELECT oid, given_types.name AS spelling FROM given_types UNION SELECT oid, title FROM given_types
    ))[unqualified(name)]);
CREATE MACRO to_regnamespace(name) AS
    coalesce(try_cast(name AS BIGINT), (SELECT map(list(nspname), list(oid)) FROM pg.pg_namespace)[unquoted(name::TEXT)]);
CREATE MACRO to_regrole(name) AS coalesce(try_cast(name AS BIGINT), if(unquoted(name::TEXT) = 'analyst', 10, NULL));
CREATE MACRO existing(id, name, what) AS
    CASE WHEN id IS NULL AND name IS NOT NULL THEN error(what || ' "' || name || '" does not exist') ELSE id END;

CREATE MACRO regclass_name(id) AS quote_ident((SELECT map(list(oid), list(relname)) FROM pg.pg_class)[id]);
CREATE MACRO regtype_name(id) AS (SELECT map(list(oid), list(title)) FROM given_types)[id];
CREATE MACRO regnamespace_name(id) AS (SELECT map(list(oid), list(nspname)) FROM pg.pg_namespace)[id];
CREATE MACRO regrole_name(id) AS if(id = 10, 'analyst', NULL);
CREATE MACRO pg_get_userbyid(id) AS regrole_name(id);

CREATE MACRO format_type(id, modifier) AS regtype_name(id::BIGINT) || if(
    id::BIGINT = 1700 AND modifier > 0, '(' || ((modifier - 4) >> 16) || ',' || ((modifier - 4) & 65535) || ')', ''
);
CREATE MACRO col_description(id, place) AS
    (SELECT map(list(objoid || '.' || objsubid), list(description)) FROM pg.pg_description)[id || '.' || place];
CREATE MACRO obj_description(id) AS col_description(id, 0), (id, catalog) AS col_description(id, 0);

-- Privileges: everything may be read, and nothing written.

CREATE MACRO is_granted(privileges) AS regexp_matches(privileges, '(?i)(^|,) *(select|usage|connect) *(,|$)');
CREATE MACRO has_database_privilege(what, asked) AS is_granted(asked), (who, what, asked) AS is_granted(asked);
CREATE MACRO has_schema_privilege(what, asked) AS is_granted(asked), (who, what, asked) AS is_granted(asked);
CREATE MACRO has_table_privilege(what, asked) AS is_granted(asked), (who, what, asked) AS is_granted(asked);
CREATE MACRO has_any_column_privilege(what, asked) AS is_granted(asked), (who, what, asked) AS is_granted(asked);
CREATE MACRO has_column_privilege(what, part, asked) AS is_granted(asked),
    (who, what, part, asked) AS is_granted(asked);
CREATE MACRO pg_has_role(what, asked) AS true, (who, what, asked) AS true;

-- Functions whose answer is the same for everything here.

CREATE MACRO current_schemas(with_implicit) AS if(with_implicit, ['pg_catalog', 'public'], ['public']);
CREATE MACRO pg_table_is_visible(id) AS true;
CREATE MACRO pg_type_is_visible(id) AS true;
CREATE MACRO pg_function_is_visible(id) AS true;
CREATE MACRO pg_collation_is_visible(id) AS true;
CREATE MACRO pg_is_in_recovery() AS false;
CREATE MACRO pg_is_other_temp_schema(id) AS false;
CREATE MACRO pg_backend_pid() AS 1;
CREATE MACRO pg_my_temp_schema() AS 0;
CREATE MACRO pg_relation_is_publishable(id) AS false;
CREATE MACRO pg_encoding_to_char(id) AS 'UTF8';
CREATE MACRO getdatabaseencoding() AS 'UTF8';
CREATE MACRO shobj_description(id, catalog) AS NULL::TEXT;
CREATE MACRO pg_get_expr(tree, id) AS NULL::TEXT, (tree, id, pretty) AS NULL::TEXT;
CREATE MACRO pg_get_constraintdef(id) AS NULL::TEXT, (id, pretty) AS NULL::TEXT;
CREATE MACRO pg_get_indexdef(id) AS NULL::TEXT, (id, place, pretty) AS NULL::TEXT;
CREATE MACRO pg_get_ruledef(id) AS NULL::TEXT, (id, pretty) AS NULL::TEXT;
CREATE MACRO pg_get_triggerdef(id) AS NULL::TEXT, (id, pretty) AS NULL::TEXT;
CREATE MACRO pg_get_viewdef(id) AS '', (id, pretty) AS '';
CREATE MACRO pg_get_function_arguments(id) AS NULL::TEXT;
CREATE MACRO pg_get_function_result(id) AS NULL::TEXT;
CREATE MACRO pg_get_partkeydef(id) AS NULL::TEXT;
CREATE MACRO pg_get_serial_sequence(relation, name) AS NULL::TEXT;
CREATE MACRO pg_get_statisticsobjdef_columns(id) AS NULL::TEXT;
CREATE MACRO pg_tablespace_location(id) AS '';
CREATE MACRO pg_database_size(id) AS NULL::BIGINT;
CREATE MACRO pg_relation_size(id) AS NULL::BIGINT;
CREATE MACRO pg_table_size(id) AS NULL::BIGINT;
CREATE MACRO pg_total_relation_size(id) AS NULL::BIGINT;
CREATE MACRO pg_size_pretty(bytes) AS bytes || ' bytes';

-- Arrays.

CREATE MACRO array_lower(items, dimension) AS if(len(items) > 0, 1, NULL);
CREATE MACRO array_upper(items, dimension) AS nullif(len(items), 0);
CREATE MACRO _pg_expandarray(items) AS unnest(list_transform(items, lambda item, place: {'x': item, 'n': place}));
CREATE MACRO pg_get_keywords() AS TABLE
SELECT keyword_name AS word, if(keyword_category = 'reserved', 'R', 'U') AS catcode FROM duckdb_keywords();
