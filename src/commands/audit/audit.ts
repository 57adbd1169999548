// `advisor audit`: measures every scope of a live database's searches, says why any fail, and tunes what needs no build.
// It only ever reads.
import { existsSync } from 'node:fs';
import { AdvisorError, at, type AuditedServer, type AuditReport } from '../../core/index.js';
import { Random } from '../../corpus/index.js';
import { checkWaivers } from '../../measure/index.js';
import {
  currentMasking,
  LiveSession,
  liveValues,
  MAX_TIMEOUT_SECONDS,
  Pacer,
  readSchemaInPlace,
  type ServerSetting,
} from '../../postgres/index.js';
import {
  configSchema,
  loadSchemaOnly,
  loadWithoutCorpora,
  type DatabaseCorpus,
  type Project,
} from '../../project/index.js';
import type { Index } from '../../sql/index.js';
import { liveSessionOptions, OWN_SETTINGS } from '../observed/connect.js';
import { checkWholeNumber, type RunOptions } from '../run.js';
import { compareWithBaseline, readBaseline } from './compare.js';
import { draftConfigFiles, LIVE_SOURCES } from './config-files.js';
import { findFailing, measureSearches } from './measure.js';
import { assembleAuditReport, listScopes, unwaived } from './report.js';
import { reviewScopeIndexes } from './scope-indexes.js';
import { findLiveSearches } from '../observed/find.js';
import { openSearches } from './statements/open-all.js';
import { LIVE_CORPUS, type AuditSite } from './statements/open.js';
import { checkSessionFlags } from '../observed/session.js';

export interface AuditOptions extends Pick<RunOptions, 'names' | 'signal' | 'onProgress' | 'onNotice'> {
  /** The database to audit. Default: `$ADVISOR_AUDIT_URL`, and never `$DATABASE_URL`. */
  readonly url?: string;
  /** A config whose statements, bars and waivers to use, or false for none. Default: `advisor.yaml`, if it is there. */
  readonly config?: string | false;
  /** Postgres logs from which to read statements: stderr, csvlog or jsonlog. */
  readonly log?: string | readonly string[];
  /** The application's role. Default: the one that the config, the log or pg_stat_statements gives. */
  readonly role?: string;
  /** Settings that the application makes, by name. */
  readonly set?: Readonly<Record<string, string>>;
  /** The LIMIT of a statement from pg_stat_statements, which hides it. */
  readonly limit?: number;
  /** Whether the application follows a short result with an exact search. */
  readonly fallback?: boolean;
  /** How long the audit may take, apart from reading logs. Default: 120. */
  readonly budgetSeconds?: number;
  /** The longest that one statement may run. Default: 30. */
  readonly timeoutSeconds?: number;
  /** The report of an earlier audit. The outcome is then `unhealthy` only if a scope is worse than it was. */
  readonly baseline?: string;
  /** Fixes which probes are made from the rows that are sampled. Default: 1. */
  readonly seed?: number;
}

const SERVER = `
  SELECT split_part(current_setting('server_version'), ' ', 1) AS postgres, current_user AS role,
    pg_is_in_recovery() AS "isStandby", current_setting('is_superuser') = 'on' AS "isSuperuser"`;
const INDEX_SCANS = `SELECT indexrelid AS oid, idx_scan::float8 AS scans FROM pg_stat_all_indexes`;
const OLDEST_POSTGRES = 14;

/**
 * Audits a live database. It writes no file.
 *
 * @throws AdvisorError when it cannot connect, or cannot read its input.
 */
export async function audit(options: AuditOptions = {}): Promise<AuditReport> {
  return (await runAudit(options)).report;
}

/** Also returns the files of a config for the statements that were found, if the report advises `suggest` on one. */
export async function runAudit(
  options: AuditOptions,
): Promise<{ report: AuditReport; configFiles: Record<string, string> }> {
  const { signal, onProgress } = options;
  const budgetMs = 1000 * checkWholeNumber('budget', options.budgetSeconds ?? 120, 1, MAX_TIMEOUT_SECONDS);
  const timeoutSeconds = checkWholeNumber('timeout', options.timeoutSeconds ?? 30, 1, MAX_TIMEOUT_SECONDS);
  const connection = liveSessionOptions('audit', options.url, timeoutSeconds, signal);
  const project = await loadAuditProject(options.config);
  const baseline = options.baseline === undefined ? undefined : await readBaseline(options.baseline);

  return LiveSession.connect(connection, async (session) => {
    const pacer = new Pacer(session, budgetMs, signal);
    // An audit ends when its budget is spent, or sooner, so this is the least that can be done.
    const progress = (step: string) => onProgress?.(step, Math.min(1, pacer.spent));
    progress('reading the catalog');
    const { site, server, scans, isSuperuser } = await readSite(pacer, project, options);
    progress('finding the statements');
    const sources = {
      catalog: site.schema.catalog,
      configured: project.queries,
      logs: [options.log ?? []].flat(),
      signal,
    };
    const found = await findLiveSearches(pacer, sources);
    const { opened, unmeasured } = await openSearches(site, found.searches);
    const isSearched = ({ table }: Index) => opened.some(({ subject }) => subject.table.oid === table);
    liveValues()?.noteUnknownScopes(site.schema.catalog.indexes.filter((index) => !isSearched(index)));
    const scopeIndexes = await reviewScopeIndexes(site);
    const measurements = await measureSearches(site, opened, {
      progress,
      needsFix: (searches) => {
        if (!searches.some((search) => !search.problem && findFailing(search).length > 0)) return false;
        const scopes = unwaived(listScopes(searches), project);
        return baseline
          ? compareWithBaseline(scopes, baseline).worse.length > 0
          : scopes.some(({ verdict }) => verdict === 'fail');
      },
    });
    const caveats = [
      ...found.caveats,
      ...scopeIndexes.caveats,
      ...(found.isLogPartial ? [SLOW_STATEMENTS_ONLY] : []),
      ...(isSuperuser && found.searches.some((each) => !each.configured) ? [SUPERUSER] : []),
    ];
    const report = assembleAuditReport(site, {
      ...measurements,
      server,
      unmeasured,
      scans,
      scopeIndexes,
      caveats,
      baseline,
    });
    const { mask, showsNames = true } = currentMasking() ?? {};
    const needsConfig = report.recommendation.index && opened.some(({ found }) => !found.configured);
    return {
      report: showsNames ? report : { ...report, maskKeyId: mask?.keyId() },
      configFiles: needsConfig ? draftConfigFiles(opened, showsNames) : {},
    };
  });
}

const SLOW_STATEMENTS_ONLY =
  "Every statement in the log took 1 ms or more, so the log may lack the application's SET statements. Give those settings with --set.";
const SUPERUSER = 'The audit connected as a superuser. A role that can only SELECT is enough, and is safer.';

async function readSite(pacer: Pacer, project: Project, options: AuditOptions) {
  const { session } = pacer;
  const { role, set = {}, limit, fallback, seed = 1 } = options;
  const { isSuperuser, ...facts } = at(
    await session.query<Pick<AuditedServer, 'postgres' | 'role' | 'isStandby'> & { isSuperuser: boolean }>(
      SERVER,
    ),
    0,
  );
  if (Number.parseInt(facts.postgres) < OLDEST_POSTGRES) {
    throw new AdvisorError(`this server has Postgres ${facts.postgres}`, {
      help: `audit a server that runs Postgres ${OLDEST_POSTGRES} or later`,
    });
  }
  const schema = await pacer.step(() => readSchemaInPlace(session));
  const scans = await pacer.step(() => session.query<{ oid: number; scans: number }>(INDEX_SCANS));
  const ownSettings = await pacer.step(() => session.query<ServerSetting>(OWN_SETTINGS));
  const lowered = Object.fromEntries(Object.entries(set).map(([name, value]) => [name.toLowerCase(), value]));
  const flags = {
    role,
    set: lowered,
    fallback,
    limit: limit === undefined ? limit : checkWholeNumber('limit', limit, 1, 1e6),
  };
  await pacer.step(() => checkSessionFlags(session, flags, schema));
  // The settings that are stored for advisor's own role are not the application's, so they are set back.
  const plannerSettings = Object.fromEntries(ownSettings.map(({ name, value }) => [name, value]));
  const site: AuditSite = {
    pacer,
    schema,
    project: { ...project, plannerSettings },
    connectedAs: facts.role,
    flags,
    random: new Random(seed, 'audit'),
  };
  const { pgvector, vectorSchema } = schema;
  return {
    site,
    server: { ...facts, pgvector, vectorSchema },
    scans: new Map(scans.map(({ oid, scans }) => [oid, scans])),
    isSuperuser,
  };
}

/** The server is asked for its schema, versions and settings, so of a config only the statements and the criteria count. */
async function loadAuditProject(configFile: AuditOptions['config']): Promise<Project> {
  const file = configFile ?? (existsSync('advisor.yaml') && 'advisor.yaml');
  const configured =
    file === false
      ? undefined
      : await loadWithoutCorpora(file, { defaults: { schema: LIVE_SOURCES.schema } });
  if (configured) checkWaivers(configured);
  const config = configSchema.omit({ queries: true }).parse(LIVE_SOURCES);
  const live = await loadSchemaOnly('.', config, (_, message, help) => new AdvisorError(message, { help }));
  const corpus = { ...config.corpora[LIVE_CORPUS], name: LIVE_CORPUS, identity: {} } as DatabaseCorpus;
  return { ...(configured ?? live), schema: live.schema, corpora: [corpus], productionVersions: {} };
}
