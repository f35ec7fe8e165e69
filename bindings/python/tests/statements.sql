-- Statements that the core cannot take whole. Each must give what DuckDB gives on the clear rows of fleet.py.

-- Windows
SELECT date_trunc('week', time) AS week, SUM(kwh) - LAG(SUM(kwh)) OVER (ORDER BY week) AS rise FROM readings GROUP BY 1;
SELECT tariff, SUM(kwh) AS kwh, SUM(kwh) / SUM(SUM(kwh)) OVER () AS share FROM readings GROUP BY tariff HAVING kwh > 0;
SELECT time::date d, AVG(AVG(gas)) OVER w FROM readings GROUP BY d WINDOW w AS (ORDER BY d ROWS 6 PRECEDING);
SELECT acorn, time::date AS day, SUM(kwh) AS kwh FROM readings GROUP BY 1, 2 QUALIFY rank() OVER (PARTITION BY acorn ORDER BY SUM(kwh) DESC) <= 2;
SELECT DISTINCT ON (tariff) tariff, hour(time), AVG(kwh) AS mean FROM readings GROUP BY 1, 2 ORDER BY tariff, mean DESC;
SELECT acorn, stddev(kwh) / sqrt(count(kwh)), cbrt(var_pop(kwh)), mean(kwh), count(DISTINCT stream) FROM readings GROUP BY 1;
SELECT hour(time) + 1, SUM(kwh * hour(time)), ntile(2) OVER (ORDER BY hour(time)) FROM readings r GROUP BY hour(r.time);

-- CTEs and subqueries
WITH daily AS (SELECT time::date AS day, SUM(kwh) AS kwh FROM readings GROUP BY 1) SELECT month(day), max(kwh), median(kwh), arg_max(day, kwh) FROM daily GROUP BY 1;
WITH d(day, total) AS (SELECT time::date, SUM(kwh) FROM readings GROUP BY 1) SELECT a.day, a.total - b.total FROM d a JOIN d b ON a.day = b.day + 7;
WITH unused AS (SELECT max(kwh) FROM readings) SELECT 1;
WITH readings AS (SELECT 1 AS kwh) SELECT max(kwh) FROM readings;
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5) SELECT i, t.kwh FROM n LEFT JOIN (SELECT occupants, SUM(kwh) kwh FROM readings GROUP BY 1) t ON occupants = i;
SELECT tariff, SUM(kwh) / (SELECT SUM(kwh) FROM readings) FROM readings GROUP BY 1 HAVING AVG(kwh) > (SELECT AVG(kwh) - 1 FROM readings);
SELECT "sum(kwh)", tariff FROM (SELECT r.tariff, SUM(kwh) FROM readings r GROUP BY 1);
SELECT tariff, (SELECT price FROM prices p WHERE p.tariff = r.tariff) * SUM(kwh) FROM readings r GROUP BY 1;
SELECT tariff, SUM(kwh) IN (SELECT SUM(kwh) FROM readings WHERE tariff = 'Std') FROM readings GROUP BY 1;
SELECT p.tariff, (SELECT SUM(kwh) FROM readings r WHERE r.tariff = p.tariff), (SELECT COUNT(*) + 1 FROM readings r WHERE p.tariff = r.tariff AND acorn = 'A') FROM prices p;
SELECT * FROM (SELECT acorn, tariff, SUM(kwh) AS kwh FROM readings GROUP BY ALL) PIVOT (sum(kwh) FOR tariff IN ('Std', 'ToU'));
SELECT g.day::date, coalesce(t.n, 0) FROM generate_series(DATE '2024-03-01', DATE '2024-03-05', INTERVAL 1 DAY) g(day) LEFT JOIN (SELECT time::date AS day, COUNT(*) n FROM readings GROUP BY 1) t USING (day);

-- Subqueries of single rows, under an aggregate
SELECT tariff, SUM(kwh) FROM (SELECT * FROM readings) AS virtual_table GROUP BY 1;
WITH r AS (SELECT time::date AS day, kwh * 2 AS twice, twice + 1 AS more, tariff FROM readings WHERE acorn <> 'B' ORDER BY kwh) SELECT day, SUM(more) FROM r WHERE tariff LIKE 'S%' GROUP BY day;
WITH r AS (SELECT * EXCLUDE (gas) REPLACE (kwh / 2 AS kwh) FROM readings), s AS (SELECT r.*, price FROM r JOIN prices USING (tariff)) SELECT tariff, SUM(kwh * price) FROM s GROUP BY 1;
SELECT b, COUNT(DISTINCT a) FROM (SELECT stream, acorn FROM readings) t(a, b) GROUP BY b;
SELECT DISTINCT * FROM (SELECT tariff, occupants > 2 FROM readings);

-- Grouping sets and set operations
SELECT acorn, tariff, GROUPING(acorn, tariff), SUM(kwh), AVG(gas), COUNT(DISTINCT stream) FROM readings GROUP BY ROLLUP (acorn, tariff);
SELECT month(time) AS m, tariff, COUNT(*) FROM readings WHERE occupants > 1 GROUP BY CUBE (m, tariff) HAVING GROUPING(tariff) = 0 OR COUNT(*) > 500;
SELECT acorn, occupants, SUM(gas) FROM readings GROUP BY GROUPING SETS ((acorn), (occupants), (acorn), ());
SELECT acorn FROM readings GROUP BY ROLLUP (acorn);
SELECT acorn, SUM(kwh), COUNT(*) FROM readings WHERE acorn = 'D' GROUP BY ROLLUP (acorn);
SELECT tariff, SUM(kwh) FROM readings GROUP BY 1 UNION ALL SELECT 'all', SUM(kwh) FROM readings;
SELECT tariff, SUM(kwh) AS kwh FROM readings GROUP BY 1 UNION ALL BY NAME SELECT SUM(gas) AS gas, acorn FROM readings GROUP BY 2;
SELECT day FROM weather EXCEPT SELECT time::date FROM readings;
SELECT * FROM prices WHERE tariff IN (SELECT tariff FROM readings WHERE acorn = 'A');

-- Joins
SELECT r.tariff, SUM(r.kwh * p.price) FROM readings r JOIN prices p ON p.tariff = r.tariff GROUP BY r.tariff;
SELECT tariff, SUM(kwh * coalesce(price, 1)), COUNT(price), AVG(price) FROM readings LEFT JOIN prices USING (tariff) GROUP BY 1;
SELECT price, COUNT(*) FROM prices NATURAL RIGHT JOIN readings GROUP BY 1;
SELECT SUM(kwh * price) FROM readings, prices WHERE readings.tariff = prices.tariff AND price < 0.2;
SELECT round(w.temp) AS temp, AVG(r.kwh), STDDEV(kwh) FROM readings r JOIN weather w ON w.day = r.time::date GROUP BY 1;
SELECT acorn, SUM(kwh * greatest(15.5 - temp, 0)), SUM(gas) FILTER (WHERE temp < 3) FROM readings JOIN weather ON day = time::date AND acorn <> 'C' GROUP BY 1;
SELECT r.tariff, SUM(kwh * rate) FROM readings r JOIN hourly h ON h.tariff = r.tariff AND h.hour = hour(time) GROUP BY 1;
SELECT rate, acorn, SUM(kwh), COUNT(DISTINCT stream) FROM readings r JOIN hourly h ON h.tariff = r.tariff AND h.hour = hour(time) GROUP BY ROLLUP (1, 2);
SELECT cap, SUM(kwh * cap) FROM readings ASOF JOIN caps ON time >= since GROUP BY 1;
SELECT cap, COUNT(*) FROM readings ASOF LEFT JOIN caps ON time >= since WHERE time < '2024-04-02' GROUP BY 1;
SELECT scenario, month(time), SUM(kwh * factor), AVG(gas * factor), COUNT(*), COUNT(gas), COUNT(DISTINCT stream) FROM readings CROSS JOIN scenarios GROUP BY ALL;
SELECT size, SUM(kwh), AVG(kwh) FROM readings JOIN bands ON occupants BETWEEN low AND high GROUP BY ROLLUP (size);
SELECT size, temp > 5, SUM(kwh * price) FROM readings JOIN bands ON occupants = low JOIN prices USING (tariff) LEFT JOIN weather ON day = time::date GROUP BY ALL;
SELECT tariff, COUNT(*) FROM readings SEMI JOIN prices USING (tariff) GROUP BY 1;
SELECT COUNT(*) FROM readings ANTI JOIN weather ON day = time::date;
SELECT SUM(kwh), COUNT(*) FROM readings JOIN prices p ON p.tariff = acorn;
SELECT price, SUM(kwh) FROM readings JOIN prices p ON p.tariff = acorn GROUP BY 1;
SELECT p.tariff, SUM(kwh * price), COUNT(r.kwh) FROM prices p LEFT JOIN readings r ON r.tariff = p.tariff AND acorn = 'A' WHERE price > 0.12 GROUP BY 1;
SELECT w.day, AVG(kwh) FROM weather w LEFT JOIN readings r ON r.time::date = w.day GROUP BY 1;
SELECT w.day, SUM(kwh) FROM weather w JOIN readings ON time::date BETWEEN w.day - 2 AND w.day WHERE w.day < '2024-03-06' GROUP BY 1;
SELECT DISTINCT price FROM readings JOIN prices USING (tariff);

-- Expressions that only DuckDB knows
SELECT hour(time AT TIME ZONE 'Asia/Tokyo'), SUM(kwh) FROM readings GROUP BY 1;
SELECT reverse(tariff), [occupants, 1], SUM(kwh) FROM readings WHERE regexp_matches(acorn, '[AB]') GROUP BY ALL;
SELECT tariff || '-' || monthname(time), SUM(kwh) FROM readings GROUP BY 1;
SELECT acorn, SUM(kwh), COUNT(*) FROM readings WHERE tariff = 'ToU' AND acorn = 'A' OR hour(time) = 6 AND occupants = 5 GROUP BY 1;
SELECT time::timestamp::time, yearweek(time), SUM(kwh) FROM readings GROUP BY ALL;
SELECT occupants / 3, SUM(kwh * factorial(occupants::int)) FROM readings GROUP BY 1;
SELECT SUM(kwh * (SELECT price FROM prices p WHERE p.tariff = r.tariff)) FROM readings r WHERE time::date NOT IN (SELECT day FROM weather WHERE temp > 8);
SELECT COUNT(*) FROM readings r WHERE EXISTS (SELECT 1 FROM weather WHERE day = time::date AND temp < occupants);
SELECT COUNT(*) FROM readings WHERE time >= (SELECT max(day) FROM weather) - INTERVAL 3 DAY AND list_contains(['A', 'B'], acorn);
SELECT time_bucket(INTERVAL 2 DAY, time::date), SUM(kwh), row_number() OVER (ORDER BY 1) > 0 FROM readings GROUP BY 1;
SELECT list_transform([1, 2], lambda x: x + occupants), list_transform([1], lambda x: x + length(tariff)), COUNT(*) FROM readings GROUP BY 1, tariff;

-- Rows or factors that depend on another aggregate
SELECT acorn, month(time), SUM(kwh) FROM readings WHERE acorn IN (SELECT acorn FROM readings GROUP BY 1 ORDER BY SUM(kwh) DESC LIMIT 2) GROUP BY ALL;
WITH peaks AS (SELECT time::date AS day FROM readings GROUP BY 1 ORDER BY SUM(kwh) DESC LIMIT 5) SELECT tariff, AVG(kwh) FROM readings JOIN peaks ON day = time::date GROUP BY 1;

-- What tools send first
SELECT * FROM readings LIMIT 0;
SELECT tariff FROM readings WHERE 1 = 0;
SELECT 1;
SELECT * FROM (SELECT * FROM readings LIMIT 0) t;
SELECT * FROM readings WHERE 1 <> 1 AND true;

-- Names that mean something else in a subquery
SELECT time::date AS d, SUM(kwh) FROM readings WHERE time::date = (SELECT day AS d FROM weather ORDER BY d DESC LIMIT 1) GROUP BY 1;
SELECT SUM(kwh) FROM readings WHERE time >= (SELECT since AS time FROM caps WHERE cap >= occupants ORDER BY time DESC LIMIT 1);
SELECT acorn, SUM(kwh) AS total FROM readings GROUP BY 1 HAVING SUM(kwh) >= (SELECT SUM(kwh) AS total FROM readings GROUP BY acorn ORDER BY total DESC LIMIT 1);
SELECT tariff, acorn, SUM(kwh) / (SELECT SUM(kwh) FROM readings b WHERE b.tariff = a.tariff) FROM readings a GROUP BY 1, 2;
SELECT tariff FROM prices p WHERE NOT EXISTS (SELECT * FROM readings r WHERE r.tariff = p.tariff);

-- Constants
SELECT DISTINCT 1 FROM (FROM readings) WHERE acorn = 'D';
SELECT 'A' IN (SELECT 'A' FROM readings WHERE acorn = 'D'), EXISTS (SELECT 1 FROM readings WHERE acorn = 'A');
SELECT COUNT(*) FROM readings WHERE tariff = 'std' COLLATE NOCASE;
SELECT acorn, COUNT(*) FROM readings WHERE occupants / 3 <= 2 / 3 GROUP BY ROLLUP (acorn);
SELECT count(until) FROM readings JOIN (SELECT 'infinity'::date AS until) ON time < until;

-- More outer joins, and many groups that mix attributes and time
SELECT day, SUM(CASE WHEN tariff = 'Std' THEN kwh END) FROM weather LEFT JOIN readings ON time::date = day GROUP BY 1;
SELECT day, acorn, COUNT(*) FROM weather LEFT JOIN readings ON time::date = day WHERE tariff = 'Std' GROUP BY ALL;
SELECT CASE WHEN tariff = 'ToU' THEN time::date END, SUM(kwh) FROM readings GROUP BY 1;
SELECT day, first(temp), max(temp), bool_or(temp > 5), count(DISTINCT temp), SUM(if(temp < 3, kwh, 0)) FROM readings JOIN weather ON time::date = day GROUP BY 1;
SELECT acorn, min(time), max(time::date), count(DISTINCT tariff), count_if(kwh >= 4), SUM(kwh * kwh) FROM readings GROUP BY ROLLUP (1);
SELECT CASE WHEN kwh < 4 THEN 'low' ELSE 'high' END AS band, price, COUNT(*), rank() OVER (ORDER BY COUNT(*)) FROM readings JOIN prices USING (tariff) GROUP BY 1, 2;
SELECT SUM(kwh) FROM readings WHERE time > (SELECT max(time) FROM readings) - INTERVAL 7 DAY;

-- Aggregates that follow from sums
SELECT acorn, corr(kwh, temp), regr_slope(gas, temp), regr_intercept(kwh, temp) FILTER (WHERE temp < 9), regr_r2(kwh, temp) FROM readings JOIN weather ON day = time::date GROUP BY 1;
SELECT covar_pop(kwh, occupants), covar_samp(hour(time), gas) FROM readings;
SELECT tariff || 0.5::decimal(4, 2), SUM(kwh), count(*) OVER () FROM readings GROUP BY 1;
