// `advisor generate` on the report of an audit. Such a fix builds nothing, and was measured on production itself. So its
// migration only stores settings, and the rehearsal only checks that it applies and can be undone.
import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import {
  AdvisorError,
  at,
  BASELINE,
  count,
  formatInteger,
  list,
  newestFeatureIn,
  unique,
  type ApplicationChange,
  type AuditReport,
  type GenerateReport,
} from '../../core/index.js';
import { applyScript, Database, SchemaRoles } from '../../postgres/index.js';
import {
  configSchema,
  errorIn,
  loadSchemaOnly,
  loadWithoutCorpora,
  type Project,
} from '../../project/index.js';
import { oneLine } from '../../report/index.js';
import { identifier, parseSearchPath } from '../../sql/index.js';
import { LIVE_SOURCES } from '../audit/config-files.js';
import { withSandbox } from '../run.js';
import { checkNotWritten, displayPath, findDestination } from './destination.js';
import type { GeneratedMigration, MigrationFormat } from './formats/formats.js';
import type { GenerateOptions } from './generate.js';
import { migrationSignature, summariseChange } from './header.js';
import { reversePlan, type MigrationPlan } from './plan/plan.js';
import { describeSettingEffect } from './plan/settings.js';
import { applyGeneratedMigration } from './rehearse.js';
import type { SourceAudit } from './source-report.js';
import { planToStages } from './steps/stages.js';
import { stageFiles, writeMigration } from './write.js';

export async function generateFromAudit(
  report: SourceAudit,
  options: GenerateOptions,
): Promise<GenerateReport> {
  const { recommendation, server } = report;
  const { candidate, stored, proven, reason } = recommendation;
  if (candidate === null) {
    throw errorIn(report, `this audit recommends nothing: ${reason}`, 'run advisor suggest');
  }
  if ((options.candidate ?? candidate) !== candidate) {
    const help = `leave the name out, or measure ${options.candidate ?? ''} with advisor evaluate`;
    throw errorIn(
      report,
      `an audit's report gives a migration only for its recommendation, ${candidate}`,
      help,
    );
  }
  const application = recommendation.application.filter(
    ({ kind }) => kind !== 'setting' || stored.length === 0,
  );
  const doubt =
    proven || candidate === BASELINE ? [] : ['UNPROVEN: the audit did not see this hold for every scope.'];
  const result: GenerateReport = {
    version: 1,
    kind: 'generate',
    outcome: 'no-migration',
    candidate,
    proven,
    report: report.id,
    format: null,
    files: [],
    migration: [],
    application,
    notes: doubt,
    caveats: [...report.statements.flatMap(({ assumptions }) => assumptions), ...report.caveats],
    rehearsal: null,
    findings: [],
  };
  if (stored.length === 0) return result;

  const destination = await findDestination(await loadDestinationProject(options.config), candidate, options);
  const { format, folder, words, neighbours } = destination;
  const signature = migrationSignature({ name: candidate }, report);
  if (!options.dryRun) await checkNotWritten(destination, signature);
  const plan: MigrationPlan = {
    ...{ builds: [], drops: [], additions: [], removals: [], replacements: [], tables: [] },
    settings: stored,
    vectorSchema: server.vectorSchema,
    needs: newestFeatureIn(stored.map(({ name }) => name).join(' ')),
  };
  const effects = stored.map(describeSettingEffect);
  const header = [...doubt, signature, ...describeEvidence(report, application), ...effects].map(oneLine);
  const [up, down] = [planToStages(plan, format, []), planToStages(reversePlan(plan), format, [])];
  const migration = format.write({ words, header, up, down, neighbours, now: new Date() });
  await rehearseSettings(plan, { format, migration }, options);

  const texts = migration.files.map(({ name, text }) => ({ file: displayPath(join(folder, name)), text }));
  const drafted = {
    ...result,
    format: format.id,
    migration: texts,
    notes: [...doubt, ...destination.notes, ...effects],
  };
  if (options.dryRun) return { ...drafted, outcome: 'dry-run' };
  await writeMigration(folder, migration.files);
  return { ...drafted, outcome: 'written', files: texts.map(({ file }) => file) };
}

function describeEvidence(
  { scopes, judgedRows, recommendation, createdAt }: AuditReport,
  application: readonly ApplicationChange[],
) {
  const failing = scopes.filter(({ verdict }) => verdict === 'fail').length;
  return [
    `On ${createdAt.slice(0, 10)}, at ${count(judgedRows, 'row')} in production, ${formatInteger(failing)} of ${count(scopes.length, 'scope')} got too few rows or the wrong ones. The fix is to ${recommendation.reason}`,
    ...(application.length > 0
      ? [`It holds only once the application changes too: ${list(application.map(summariseChange))}.`]
      : []),
  ];
}

/** A config says where the migrations are and which tool runs them. Without one, the working directory is the project. */
async function loadDestinationProject(config = 'advisor.yaml'): Promise<Project> {
  if (existsSync(config) || config !== 'advisor.yaml') return loadWithoutCorpora(config);
  const defaults = configSchema.omit({ queries: true }).parse(LIVE_SOURCES);
  return loadSchemaOnly(resolve('.'), defaults, (_, message, help) => new AdvisorError(message, { help }));
}

/** Runs up, down and up again on an empty database that has only pgvector and the roles. */
async function rehearseSettings(
  { settings, vectorSchema }: MigrationPlan,
  written: { format: MigrationFormat; migration: GeneratedMigration },
  options: GenerateOptions,
): Promise<void> {
  const logins = settings.flatMap(({ holder }) => ('role' in holder ? holder.role : []));
  const schema = identifier(at(parseSearchPath(vectorSchema), 0));
  const text = `CREATE SCHEMA IF NOT EXISTS ${schema}; CREATE EXTENSION vector SCHEMA ${schema};`;
  const { path: folder, remove } = await stageFiles(written.migration.files);
  const rehearse = async (database: Database) => {
    const roles = new SchemaRoles(database.host.isShared);
    await applyScript(database, { file: 'the rehearsal', text, generated: true }, { roles });
    for (const role of unique(logins)) await database.query(roles.standInSql(role));
    for (const direction of ['up', 'down', 'up'] as const) {
      options.onProgress?.(`rehearsing ${direction}`);
      await applyGeneratedMigration(database, direction, { ...written, folder }, roles);
    }
  };
  await withSandbox(options, ({ empty }) => empty.withCopy(rehearse)).finally(remove);
}
