// The project that advisor is given for one workload: its schema, its statement and its candidates.
import { schemaSql, statementSql } from './production.js';

export const URL_VARIABLE = 'BENCH_PRODUCTION_URL';

/** `evidence` is `generated` for the default corpora, or `sample` for a tenth of the full-size table. */
export function projectFiles(set, layout, evidence) {
  const rows =
    evidence === 'generated'
      ? `productionRows: ${set.rows}`
      : `corpora: { live: { kind: database, urlEnv: ${URL_VARIABLE}, rows: ${set.rows / 10} } }`;
  const candidates = Object.entries(candidateSql(set, layout));
  return {
    'schema.sql': schemaSql(set),
    'search.sql': statementSql(set, layout),
    'advisor.yaml': `
      schema: { file: schema.sql }
      queries: { search: { sql: search.sql } }
      postgres: { settings: { random_page_cost: ${set.randomPageCost} } }
      allow: [setting, statement, index, per-scope-index]
      ${rows}`,
    ...Object.fromEntries(candidates.map(([name, sql]) => [`candidates/${name}.sql`, sql])),
  };
}

function candidateSql({ operatorClass }, { column }) {
  const btree = `CREATE INDEX ON items (${column});\n`;
  const width = (rows) => `SET LOCAL hnsw.ef_search = ${rows};\n`;
  const iterate = (order) => `SET LOCAL hnsw.iterative_scan = ${order}_order;\n`;
  const budget = 'SET LOCAL hnsw.max_scan_tuples = 200000; SET LOCAL hnsw.scan_mem_multiplier = 20;\n';
  const exact = `${btree}DROP INDEX items_hnsw;\n`;
  const tiered = `-- advisor: for-each ${column} min-rows=2000
    CREATE INDEX ON items USING hnsw (embedding ${operatorClass}) WHERE ${column} = :'${column}';\n${exact}`;
  return {
    relaxed: iterate('relaxed'),
    'strict-100': iterate('strict') + width(100),
    'btree-200': btree + width(200),
    'btree-strict-100': btree + iterate('strict') + width(100),
    'btree-relaxed-400-budget': btree + iterate('relaxed') + width(400) + budget,
    'btree-fallback-100': `${btree}${width(100)}-- advisor: fallback exact\n`,
    exact,
    'tiered-40': tiered,
    'tiered-100': tiered + width(100),
    'tiered-400': tiered + width(400),
  };
}
