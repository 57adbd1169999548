import type pg from 'pg';
import { AdvisorError, messageOf } from '../../core/index.js';
import {
  openClient,
  parseServerAddress,
  sendRequest,
  type QueryRequest,
  type TextRow,
} from '../../postgres/index.js';
import type { DatabaseCorpus } from '../../project/index.js';
import type { CorpusContext } from '../generate.js';

/** A read-only transaction on the live database, in which every statement sees the same rows. */
export interface SampleSource {
  /** `help` is for when Postgres refuses the statement. */
  query<Row>(text: string, values?: readonly unknown[], help?: string): Promise<Row[]>;
  /** Rows as Postgres's own text, a few at a time. */
  stream(text: string, values?: readonly unknown[]): AsyncGenerator<TextRow>;
  readonly refuse: (message: string, help: string) => AdvisorError;
}

type Explain = (error: unknown, help?: string) => never;

const FETCH_ROWS = 200;
/** It gives up rather than queue behind a migration. */
const LOCK_WAIT_MS = 10_000;
/** The server's own timeout should come first, where one statement takes all the time. */
const GRACE_MS = 1000;
const [QUERY_CANCELED, LOCK_NOT_AVAILABLE] = ['57014', '55P03'];

/** Values must read back in the sandbox as they are here, whatever the role's own settings. */
const OUTPUT = `
  SET LOCAL client_encoding = 'UTF8'; SET LOCAL DateStyle = 'ISO, MDY'; SET LOCAL IntervalStyle = postgres;
  SET LOCAL TimeZone = 'UTC'; SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex;
  SET LOCAL synchronize_seqscans = off; SET LOCAL row_security = on`;

export function corpusDatabaseAddress(
  { name, urlEnv }: DatabaseCorpus,
  { project }: Pick<CorpusContext, 'project'>,
): pg.ClientConfig {
  const refuse = (message: string, help: string) =>
    project.configError(['corpora', name, 'urlEnv'], message, help);
  const url = process.env[urlEnv]?.trim();
  if (!url) throw refuse(`${urlEnv} is not set`, 'set it to the URL of the database that is to be sampled');
  try {
    return parseServerAddress(url);
  } catch (error) {
    throw error instanceof AdvisorError ? refuse(`${urlEnv}: ${error.message}`, error.help) : error;
  }
}

/** The connection ends with `work`, at the corpus's timeout, or as soon as the run is aborted. */
export async function withSampleSource<T>(
  corpus: DatabaseCorpus,
  context: Pick<CorpusContext, 'project' | 'signal'>,
  work: (live: SampleSource) => Promise<T>,
): Promise<T> {
  const { name, urlEnv, timeoutSeconds } = corpus;
  const { project, signal } = context;
  const refuse: SampleSource['refuse'] = (message, help) =>
    project.configError(['corpora', name], `the database at ${urlEnv} cannot be sampled: ${message}`, help);
  const address = corpusDatabaseAddress(corpus, context);
  const timeoutMs = 1000 * timeoutSeconds;

  signal?.throwIfAborted();
  let client: pg.Client | undefined;
  const stopped = new AbortController();
  const hangUp = () => {
    stopped.abort();
    client?.connection.stream.destroy();
  };
  const deadline = AbortSignal.timeout(timeoutMs + GRACE_MS);
  for (const each of [signal, deadline]) each?.addEventListener('abort', hangUp);
  const explain: Explain = (error, help) => {
    signal?.throwIfAborted();
    if (error instanceof AdvisorError) throw refuse(error.message, error.help);
    const { code, severity } = error as Partial<pg.DatabaseError>;
    if (code === LOCK_NOT_AVAILABLE) {
      throw refuse('another session holds a lock on a table', 'try again once that migration has finished');
    }
    if (deadline.aborted || code === QUERY_CANCELED) {
      throw refuse(`it took more than ${timeoutSeconds} s`, 'raise timeoutSeconds, or sample a smaller copy');
    }
    throw refuse(
      messageOf(error),
      (severity === 'ERROR' && help) ||
        'check that the server stays up, and that this role can select from the tables',
    );
  };

  try {
    client = await openClient(address, stopped.signal).catch(explain);
    await begin(client, timeoutMs).catch(explain);
    return await work(liveOn(client, explain, refuse));
  } finally {
    // That rolls the transaction back.
    await client?.end();
    for (const each of [signal, deadline]) each?.removeEventListener('abort', hangUp);
  }
}

async function begin(client: pg.Client, timeoutMs: number): Promise<void> {
  await client.query(`BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
    SET LOCAL statement_timeout = ${timeoutMs};
    SET LOCAL idle_in_transaction_session_timeout = ${timeoutMs};
    SET LOCAL lock_timeout = ${Math.min(LOCK_WAIT_MS, timeoutMs / 2)}; ${OUTPUT}; SAVEPOINT optional`);
  // Without it a scan runs on after its client has gone. Not every server has it.
  await client
    .query('SET LOCAL client_connection_check_interval = 500')
    .catch(() => client.query('ROLLBACK TO optional'));
}

function liveOn(client: pg.Client, explain: Explain, refuse: SampleSource['refuse']): SampleSource {
  const send = async <Row>(request: QueryRequest, help?: string) =>
    (await sendRequest(client, request).catch((error: unknown) => explain(error, help))).rows as Row[];
  return {
    refuse,
    query: (text, values, help) => send({ text, values }, help),
    async *stream(text, values) {
      await send({ text: `DECLARE sampled NO SCROLL CURSOR FOR ${text}`, values });
      for (let fetched = FETCH_ROWS; fetched === FETCH_ROWS;) {
        const rows = await send<TextRow>({ text: `FETCH ${FETCH_ROWS} FROM sampled`, raw: true });
        fetched = rows.length;
        yield* rows;
      }
      await send({ text: 'CLOSE sampled' });
    },
  };
}
