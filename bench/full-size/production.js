// A full-size table that stands for production, and the measuring of a candidate on it by plain SQL.
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import pg from 'pg';
import { from as copyFrom } from 'pg-copy-streams';
import { mean, sum } from '../../dist/core/statistics.js';
import { Random } from '../../dist/corpus/random.js';
import { vectorText } from '../../dist/corpus/vectors/dense.js';
import { computeWork } from '../../dist/measure/probe/counters.js';
import { statementForScope } from '../../dist/postgres/schema/for-each.js';
import { ddlKey } from '../../dist/project/candidates/candidate.js';
import { flags } from '../support.js';
import { drawVectors } from './vectors.js';

const LIMIT = 10;
const TENANT_RANKS = [1, 2, 4, 8, 16, 25, 50, 100, 200, 300];
/** The worst of many means is too low by chance. So the groups that look worst are measured again, on other queries. */
const QUERIES = { ifExact: 3, screening: 20, worstGroups: 3, again: 100 };

export function schemaSql({ dimensions, operatorClass }) {
  return `CREATE EXTENSION vector;
    CREATE TABLE items (
      id bigserial PRIMARY KEY, tenant text NOT NULL, team text NOT NULL, body text NOT NULL, embedding vector(${dimensions}) NOT NULL
    );
    CREATE INDEX items_hnsw ON items USING hnsw (embedding ${operatorClass});`;
}

export function statementSql({ operator }, { column }, suffix = '') {
  return `SELECT id, body FROM items WHERE ${column} = $2 ORDER BY (embedding ${operator} $1)${suffix} LIMIT ${LIMIT}`;
}

export function productionUrl(set) {
  const url = new URL(flags.server);
  url.pathname = `/bench_full_size_${set.name}`;
  return url.href;
}

/** Loads and indexes a set's database, unless an earlier run has. */
export async function ensureLoaded(set) {
  const name = new URL(productionUrl(set)).pathname.slice(1);
  const exists = await connected(flags.server, async (client) => {
    if ((await client.query('SELECT FROM pg_database WHERE datname = $1', [name])).rowCount > 0) return true;
    await client.query(`DROP DATABASE IF EXISTS ${name}_loading`);
    await client.query(`CREATE DATABASE ${name}_loading`);
    return false;
  });
  if (exists) return;
  const url = new URL(flags.server);
  url.pathname = `/${name}_loading`;
  await connected(url.href, (client) => load(client, set));
  await connected(flags.server, (client) => client.query(`ALTER DATABASE ${name}_loading RENAME TO ${name}`));
}

async function load(client, set) {
  const { rows, queries } = drawVectors(set);
  const [tables, index] = schemaSql(set).split(/(?=CREATE INDEX)/);
  await client.query(`${tables}
    CREATE SCHEMA truth;
    CREATE TABLE truth.queries (topic int, embedding text);
    CREATE TABLE truth.items (id bigserial, tenant text, team text, topic int, embedding vector)`);
  const copy = (table, items, toLine) =>
    pipeline(Readable.from(items).map(toLine), client.query(copyFrom(`COPY ${table} FROM STDIN`)));
  await copy('truth.queries', queries, ({ topic, vector }) => `${topic}\t${vectorText(vector)}\n`);
  await copy(
    'truth.items (tenant, team, topic, embedding)',
    rows,
    ({ tenants, topic, vector }) => `t${tenants.join('\tt')}\t${topic}\t${vectorText(vector)}\n`,
  );
  await client.query(`INSERT INTO items SELECT id, tenant, team, repeat('x', 200), embedding FROM truth.items;
    CREATE INDEX ON truth.items (tenant); CREATE INDEX ON truth.items (team); ${index}`);
  await client.query('VACUUM ANALYZE');
}

/** Returns, for each candidate, the recall and fill of its worst tenant and kind of query, and its mean work. */
export function measureAtFullSize(set, layout, candidates) {
  return connected(productionUrl(set), async (client) => {
    await client.query(
      `SET random_page_cost = ${set.randomPageCost}; SET max_parallel_workers = 0; SET jit = off`,
    );
    const searches = await Searches.open(client, set, layout);
    const results = new Map();
    for (const key of new Set(candidates.map(ddlKey))) {
      const group = candidates.filter((each) => ddlKey(each) === key);
      await client.query('BEGIN');
      for (const ddl of group[0].ddl) {
        const scopes = searches.tenants
          .filter(({ rows }) => rows >= ddl.forEach?.minRows)
          .slice(0, ddl.forEach?.maxScopes);
        const statements = ddl.forEach
          ? scopes.map(({ name }) => statementForScope(ddl, [name]))
          : [ddl.source];
        for (const { text } of statements) await client.query(text);
      }
      for (const candidate of group) {
        console.error(`${set.name}, ${layout.name}, at full size: ${candidate.name}`);
        await client.query('SAVEPOINT settings');
        for (const { name, value } of candidate.settings) {
          await client.query('SELECT set_config($1, $2, true)', [name, value]);
        }
        results.set(candidate, await searches.measure(candidate));
        await client.query('ROLLBACK TO settings');
      }
      await client.query('ROLLBACK');
    }
    return results;
  });
}

/** The searches of one layout. Each has a number, from which its query vector follows. */
export class Searches {
  answers = new Map();

  static async open(client, set, layout) {
    const { rows: tenants } = await client.query(
      `SELECT ${layout.column} AS name, count(*)::int AS rows, array_agg(topic ORDER BY id) AS topics
       FROM truth.items GROUP BY 1 ORDER BY 2 DESC, 1`,
    );
    const { rows: queries } = await client.query('SELECT topic, embedding FROM truth.queries');
    return Object.assign(new Searches(), { client, set, layout, tenants, queries });
  }

  async measure(candidate) {
    const text = candidate.replacements.get('search')?.text ?? statementSql(this.set, this.layout);
    const onIndex = [];
    for (const tenant of this.tenants) {
      const { rows } = await this.client.query(`EXPLAIN ${text}`, [this.queries[0].embedding, tenant.name]);
      if (rows.some((row) => row['QUERY PLAN'].includes('Order By:'))) onIndex.push(tenant);
    }
    const typical = TENANT_RANKS.flatMap((rank) => this.tenants[rank - 1] ?? []);
    const run = (group, first, count) => this.runGroup({ ...group, text, candidate }, first, count);

    // The smallest tenant that is sent to the index is often the worst off, so it is always measured.
    const screened = [];
    for (const tenant of new Set([...typical, ...onIndex.slice(-1)])) {
      const usesIndex = onIndex.includes(tenant);
      for (const kind of ['near', 'far']) {
        screened.push(
          await run({ tenant, kind, usesIndex }, 0, usesIndex ? QUERIES.screening : QUERIES.ifExact),
        );
      }
    }
    const worst = screened
      .toSorted((a, b) => a.recall + a.fill - b.recall - b.fill)
      .slice(0, QUERIES.worstGroups);
    const again = [];
    for (const group of worst) {
      again.push(group.usesIndex ? await run(group, QUERIES.screening, QUERIES.again) : group);
    }
    return {
      recall: Math.min(...again.map(({ recall }) => recall)),
      fill: Math.min(...again.map(({ fill }) => fill)),
      work: mean(screened.filter(({ tenant }) => typical.includes(tenant)).map(({ work }) => work)),
      tenantsOnIndex: onIndex.length,
      groups: [...screened, ...again].map(({ tenant, kind, usesIndex, recall, fill, work }) => {
        return { rows: tenant.rows, kind, usesIndex, recall, fill, work };
      }),
    };
  }

  async runGroup({ tenant, kind, usesIndex, text, candidate }, first, count) {
    const searches = [];
    for (let number = first; number < first + count; number++) {
      searches.push(await this.drawSearch(tenant, kind, number));
    }
    const before = await this.readCounters();
    const grades = [];
    let sortedRows = usesIndex ? 0 : count * tenant.rows;
    for (const { values, nearest } of searches) {
      let { rows } = await this.client.query(text, values);
      if (candidate.fallback && rows.length < LIMIT) {
        ({ rows } = await this.client.query(statementSql(this.set, this.layout, ' + 0'), values));
        sortedRows += tenant.rows;
      }
      const hits = rows.filter(({ id }) => nearest.has(id)).length;
      grades.push({ recall: hits / LIMIT, fill: rows.length / LIMIT });
    }
    const after = await this.readCounters();
    const [buffers, rowsRead, graphBuffers] = after.map((value, index) => (value - before[index]) / count);
    const distances = graphBuffers + sortedRows / count;
    return {
      tenant,
      kind,
      usesIndex,
      recall: mean(grades.map(({ recall }) => recall)),
      fill: mean(grades.map(({ fill }) => fill)),
      work: computeWork({ buffers, rowsRead, distances }, this.set.dimensions),
    };
  }

  /** A near query is on the topic of one of the tenant's rows, and a far one on any topic. */
  async drawSearch(tenant, kind, number) {
    const id = `${tenant.name}/${kind}/${number}`;
    if (!this.answers.has(id)) {
      const random = new Random(1, id);
      const topic = random.pick(tenant.topics);
      const onTopic = this.queries.filter((each) => each.topic === topic);
      const { embedding } = random.pick(kind === 'near' && onTopic.length > 0 ? onTopic : this.queries);
      const values = [embedding, tenant.name];
      const { rows } = await this.client.query(
        `SELECT id FROM truth.items WHERE ${this.layout.column} = $2
         ORDER BY embedding ${this.set.operator} $1 FETCH FIRST ${LIMIT} ROWS WITH TIES`,
        values,
      );
      this.answers.set(id, { values, nearest: new Set(rows.map((row) => row.id)) });
    }
    return this.answers.get(id);
  }

  /** Reads the buffers and the rows that this transaction has read, and the buffers of vector indexes among them. */
  async readCounters() {
    const { rows } = await this.client.query(`
      SELECT amname, pg_stat_get_xact_blocks_fetched(c.oid)::float8 AS buffers, pg_stat_get_xact_tuples_returned(c.oid)::float8 AS read
      FROM pg_class c JOIN pg_am ON pg_am.oid = relam WHERE c.oid >= 16384`);
    return [
      sum(rows.map(({ buffers }) => buffers)),
      sum(rows.map(({ read }) => read)),
      sum(rows.map(({ amname, buffers }) => (amname === 'hnsw' ? buffers : 0))),
    ];
  }
}

export async function connected(connectionString, work) {
  const client = new pg.Client({ connectionString });
  await client.connect();
  try {
    await client.query("SET maintenance_work_mem = '2GB'; SET max_parallel_maintenance_workers = 0");
    return await work(client);
  } finally {
    await client.end();
  }
}
