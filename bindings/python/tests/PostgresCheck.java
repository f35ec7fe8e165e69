import java.math.BigDecimal;
import java.sql.*;
import java.time.*;
import java.util.*;

/** Uses the port through PostgreSQL's JDBC driver, and prints what it gets. test_postgres_clients.py checks that. */
public class PostgresCheck {
    public static void main(String[] arguments) throws SQLException {
        try (Connection connection = DriverManager.getConnection(arguments[0], "analyst", arguments[1])) {
            connection.setReadOnly(true);
            connection.setTransactionIsolation(Connection.TRANSACTION_READ_UNCOMMITTED);
            print("valid", connection.isValid(60), connection.getSchema(), connection.getTransactionIsolation());
            metadata(connection.getMetaData());
            prepared(connection);
            inParts(connection);
        }
    }

    static void metadata(DatabaseMetaData meta) throws SQLException {
        print("product", meta.getDatabaseProductName(), meta.getMaxColumnNameLength(), !meta.getSQLKeywords().isEmpty());
        print("catalogs", meta.getCatalogs(), "TABLE_CAT");
        print("schemas", meta.getSchemas(), "TABLE_SCHEM");
        print("tables", meta.getTables(null, "public", "%", new String[] {"TABLE", "VIEW"}), "TABLE_NAME", "TABLE_TYPE");
        print("columns", meta.getColumns(null, "public", "readings", "%"), "COLUMN_NAME", "TYPE_NAME", "DECIMAL_DIGITS");
        print("privileges", meta.getTablePrivileges(null, "public", "readings"), "GRANTEE", "PRIVILEGE");
        print("keys", meta.getPrimaryKeys(null, "public", "readings"), "COLUMN_NAME");
        print("keys", meta.getImportedKeys(null, "public", "readings"), "FK_NAME");
        print("keys", meta.getExportedKeys(null, "public", "readings"), "FK_NAME");
        print("keys", meta.getIndexInfo(null, "public", "readings", false, true), "INDEX_NAME");
        print("routines", meta.getFunctions(null, "public", "%"), "FUNCTION_NAME");
        print("routines", meta.getProcedures(null, "public", "%"), "PROCEDURE_NAME");
        print("routines", meta.getUDTs(null, "public", "%", null), "TYPE_NAME");
        print("types", meta.getTypeInfo(), "TYPE_NAME");
    }

    /** From its fifth run on, the driver keeps the statement on the server and takes its results in binary. */
    static void prepared(Connection connection) throws SQLException {
        String sql = "SELECT time, time::date AS day, SUM(kwh) * ? AS kwh, COUNT(*) AS n, [1, 2] AS list FROM readings "
            + "WHERE tariff = ? AND occupants >= ? AND time >= ? AND time < ? GROUP BY 1, 2 ORDER BY 1";
        try (PreparedStatement statement = connection.prepareStatement(sql)) {
            ResultSetMetaData columns = statement.getMetaData();
            print("described", columns.getColumnTypeName(1), columns.getColumnTypeName(2), columns.getColumnTypeName(3));
            for (int day = 16; day < 24; day++) {
                statement.setBigDecimal(1, new BigDecimal("2.0"));
                statement.setString(2, "flat");
                statement.setInt(3, 1);
                statement.setTimestamp(4, Timestamp.from(Instant.parse("2026-02-" + day + "T00:00:00Z")));
                statement.setDate(5, java.sql.Date.valueOf("2026-02-" + (day + 1)));
                try (ResultSet rows = statement.executeQuery()) {
                    while (rows.next()) {
                        print("prepared", rows.getObject(1, OffsetDateTime.class).toInstant(), rows.getDate(2),
                            rows.getBigDecimal(3).setScale(2), rows.getLong(4),
                            Arrays.toString((Object[]) rows.getArray(5).getArray()));
                    }
                }
            }
        }
    }

    static void inParts(Connection connection) throws SQLException {
        connection.setAutoCommit(false);
        try (Statement statement = connection.createStatement()) {
            Savepoint start = connection.setSavepoint();
            try {
                statement.executeUpdate("DELETE FROM readings");
            } catch (SQLException refusal) {
                print("refused", refusal.getSQLState());
            }
            connection.rollback(start);
            statement.setFetchSize(4);
            print("fetched", statement.executeQuery("SELECT day(day) AS d FROM daily ORDER BY 1"), "d");
        }
        connection.commit();
    }

    static void print(String label, ResultSet rows, String... columns) throws SQLException {
        List<String> lines = new ArrayList<>();
        while (rows.next()) {
            List<String> cells = new ArrayList<>();
            for (String column : columns) {
                cells.add(rows.getString(column));
            }
            lines.add(String.join(" ", cells));
        }
        System.out.println(label + ": " + String.join(", ", lines));
    }

    static void print(String label, Object... values) {
        System.out.println(label + ": " + String.join(" ", Arrays.stream(values).map(String::valueOf).toList()));
    }
}
