// `advisor init --url`: writes a first config from a live database's statements, schema, sizes and settings. It only
// reads there, and needs no privilege on any table.
import { existsSync } from 'node:fs';
import { join, posix } from 'node:path';
import { configFlag, formatInteger, freeName, list, unique, type InitReport } from '../../core/index.js';
import { withProductionSettings } from '../../corpus/index.js';
import {
  findComparedConstants,
  LiveSession,
  MAX_TIMEOUT_SECONDS,
  Pacer,
  printSchema,
  readSchemaInPlace,
  readSessionObjects,
  selectNeeded,
  type SchemaObject,
  type ServerSetting,
} from '../../postgres/index.js';
import type { ConfigEditor } from '../../project/index.js';
import { isVectorColumn, type Catalog } from '../../sql/index.js';
import { writeUpdate } from '../capture/capture.js';
import { asYamlSetting } from '../capture/entries.js';
import { captureFinding, MAY_LACK_SETTINGS, toFinding, type CaptureFinding } from '../capture/findings.js';
import { draftCapture } from '../capture/job.js';
import { LOG, readCaptureProject, STATISTICS } from '../capture/project.js';
import { loadWithSchema, withSchema } from '../capture/schema.js';
import { planUpdate, type Capture } from '../capture/update.js';
import { liveSessionOptions, OWN_SETTINGS, URL_VARIABLE } from '../observed/connect.js';
import { findLiveSearches } from '../observed/find.js';
import { TENANT_NAME } from '../observed/scopes.js';
import { checkWholeNumber, withSandbox } from '../run.js';
import type { InitOptions } from './init.js';

type LiveDatabase = Awaited<ReturnType<typeof readLiveDatabase>>;

const LIVE_SCHEMA = { config: { database: { urlEnv: URL_VARIABLE } } };
/** One size is judged for all statements, which suits tables that are within this factor of each other. */
const SIMILAR_SIZE = 2;

export async function initFromDatabase(config: string, options: InitOptions): Promise<InitReport> {
  const project = await readCaptureProject(config);
  const live = await readLiveDatabase(options);
  const { searches, objects, schema, caveats } = live;
  const roles = searches.flatMap(({ user, role }) => [user ?? [], role ?? []].flat());
  const texts = searches.map(({ statement }) => statement.text);
  const needed = selectNeeded(
    objects,
    texts,
    roles,
    ({ kind, name }) => kind === 'extension' && name === 'vector',
  );
  const source = searches.every((each) => each.source === 'log') ? LOG : STATISTICS;
  const observation = {
    source,
    isComplete: false,
    isLive: true,
    searches,
    schema: { text: printSchema(needed) },
    findings: live.isLogPartial ? [captureFinding.slowStatementsOnly()] : [],
    guess: live.isLogPartial ? MAY_LACK_SETTINGS : undefined,
  };

  const { capture, production } = await withSandbox(options, async (sandbox) => {
    options.onProgress?.('checking the searches');
    return withSchema(sandbox, await loadWithSchema(project, observation.schema), texts, async (applied) => ({
      capture: await draftCapture(project, applied, observation),
      production: await withProductionSettings(applied.database, applied.project, {
        ...applied.schema,
        production: schema.production,
      }),
    }));
  });

  // With no statement, nothing says yet which tables are needed.
  const hasQueries = capture.searches.length > 0;
  const namesTenants = hasQueries && !options.names && holdsScopeValues(needed, schema.catalog, capture);
  const isSchemaLive = !hasQueries || namesTenants;
  // This file is production's, and so is not among those that a later capture replaces.
  const file = `${freeName(posix.join(project.folder, '../schema'), (stem) => existsSync(join(project.root, `${stem}.sql`)))}.sql`;
  const saved = { config: { file }, newFile: { file, text: observation.schema.text } };
  const update = planUpdate(project, { ...capture, schema: isSchemaLive ? LIVE_SCHEMA : saved }, []);
  const { editor } = update;
  editor.set(['postgres', 'version'], schema.production.majorVersion);
  editor.set(['postgres', 'pgvector'], schema.pgvector);
  for (const [name, value] of Object.entries(production.plannerSettings)) {
    editor.set(['postgres', 'settings', name], asYamlSetting(value));
  }
  const findings = [
    ...update.findings,
    ...caveats.map(describeCaveat),
    ...describeHiddenSettings(live),
    ...(isSchemaLive ? [] : writeSize(editor, live, capture)),
    ...(namesTenants ? [TENANTS_IN_SCHEMA] : []),
  ];

  options.signal?.throwIfAborted();
  return {
    version: 1,
    kind: 'init',
    findings: findings.map((finding) =>
      toFinding(finding.severity === 'error' ? { ...finding, severity: 'warning' } : finding),
    ),
    files: await writeUpdate(config, project, update),
    vectorColumns: listVectorColumns(schema.catalog),
    queries: update.queries.map(({ name, sql }) => ({ name, sql })),
    ...chooseNextStep(config, capture, isSchemaLive),
  };
}

function readLiveDatabase({ url, log = [], timeoutSeconds = 60, signal, onProgress }: InitOptions) {
  checkWholeNumber('timeout', timeoutSeconds, 1, MAX_TIMEOUT_SECONDS);
  const connection = liveSessionOptions('init', url === true ? undefined : url, timeoutSeconds, signal);
  return LiveSession.connect(connection, async (session) => {
    onProgress?.('reading the live database');
    const pacer = new Pacer(session, 1000 * MAX_TIMEOUT_SECONDS, signal);
    const schema = await pacer.step(() => readSchemaInPlace(session));
    const objects = await readSessionObjects(session);
    const found = await findLiveSearches(pacer, {
      catalog: schema.catalog,
      configured: [],
      logs: [log].flat(),
      signal,
    });
    return { ...found, schema, objects, ownSettings: await session.query<ServerSetting>(OWN_SETTINGS) };
  });
}

const TENANTS_IN_SCHEMA: CaptureFinding = {
  rule: 'schema-not-saved',
  severity: 'note',
  message:
    'The schema was not saved to a file, because its partitions or indexes name tenants. Each run reads it from the database instead.',
  help: 'to save it in a file with those names, run init again with --names',
};

/** Whether a partition's bound or an index's predicate has a value of a scope, which no file may show without --names. */
function holdsScopeValues(
  needed: readonly SchemaObject[],
  { tables, indexes }: Catalog,
  { searches }: Capture,
): boolean {
  const own = tables.filter(({ sqlName }) => needed.some(({ name }) => name === sqlName));
  const conditions = [
    ...own.flatMap(({ bounds }) => bounds),
    ...indexes.flatMap(({ table, predicate }) => (own.some(({ oid }) => oid === table) && predicate) || []),
  ];
  const words = searches.flatMap(({ scopes }) =>
    scopes.flatMap((label) => label.toLowerCase().match(/\w+/g) ?? []),
  );
  return conditions
    .flatMap(findComparedConstants)
    .some(({ subject }) => words.includes(subject) || TENANT_NAME.test(subject));
}

/** Writes the size of the largest searched table. */
function writeSize(editor: ConfigEditor, { schema }: LiveDatabase, { searches }: Capture): CaptureFinding[] {
  const tables = unique(searches.map(({ table }) => table));
  const sizes = tables.flatMap((table) => schema.production.tableRows.get(table) ?? []);
  const most = Math.max(...sizes);
  const isOneSize = sizes.length === tables.length && Math.min(...sizes) * SIMILAR_SIZE >= most;
  if (sizes.length > 0) {
    editor.set(
      ['productionRows'],
      most,
      isOneSize ? undefined : "guess: this is the largest searched table's size",
    );
  }
  if (isOneSize) return [];
  const message =
    sizes.length > 0
      ? `The searched tables differ in size, and every verdict will be about the largest, of ${formatInteger(most)} rows.`
      : 'The searched table has no statistics, so its size is unknown.';
  return [
    {
      rule: 'value-guessed',
      severity: 'warning',
      message,
      help: "set productionRows in the config to the table's number of rows",
    },
  ];
}

function describeHiddenSettings({ ownSettings }: LiveDatabase): CaptureFinding[] {
  const names = ownSettings.map(({ name }) => name).filter((name) => name !== 'search_path');
  const message = `This role has its own value of ${list(names)}, which hides the server's.`;
  const help =
    "put the server's values under postgres.settings, or connect as a role that has none of its own";
  return names.length > 0 ? [{ rule: 'value-guessed', severity: 'warning', message, help }] : [];
}

function describeCaveat(message: string): CaptureFinding {
  return {
    rule: 'statement-left-out',
    severity: 'warning',
    message,
    help: 'record the searches with advisor capture',
  };
}

function listVectorColumns({ tables }: Catalog): string[] {
  // A partition's name may hold a tenant's.
  const partitions = new Set(tables.flatMap((table) => table.partitions.filter((oid) => oid !== table.oid)));
  return tables
    .filter(({ oid }) => !partitions.has(oid))
    .flatMap(({ schema, name, columns }) =>
      columns.filter(isVectorColumn).map((column) => `${schema}.${name}.${column.name} ${column.sqlType}`),
    );
}

function chooseNextStep(
  config: string,
  { searches, findings }: Capture,
  isSchemaLive: boolean,
): Pick<InitReport, 'advice' | 'next'> {
  const flag = configFlag(config);
  const fromLog = `advisor capture${flag} --log FILE`;
  const url = isSchemaLive ? `Put the URL in ${URL_VARIABLE}. ` : '';
  if (searches.length === 0) {
    const advice = `The database shows no search that can be measured. ${url}Then record some from its log, or from your tests with advisor capture${flag} -- COMMAND:`;
    return { advice, next: [fromLog] };
  }
  const hasGuesses = searches.some(({ guesses }) => Object.keys(guesses).length > 0);
  const check = hasGuesses ? `Check the lines of ${config} that are marked "guess". ` : '';
  const missing = findings.some(({ rule }) => rule === 'statement-left-out')
    ? 'The first command adds the searches that were left out. '
    : '';
  return {
    advice: `${check}${url}${missing}Next, run:`,
    next: [...(missing ? [fromLog] : []), `advisor evaluate${flag}`],
  };
}
