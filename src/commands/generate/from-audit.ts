// `advisor generate` on the report of an audit. Such a fix builds nothing, and was measured on production itself. So its
// migration only stores settings, and the rehearsal only checks that it applies and can be undone.
import {
  at,
  BASELINE,
  count,
  formatInteger,
  newestFeatureIn,
  unique,
  type AuditReport,
  type GenerateReport,
} from '../../core/index.js';
import { applyScript, Database, SchemaRoles } from '../../postgres/index.js';
import { errorIn } from '../../project/index.js';
import { identifier, parseSearchPath } from '../../sql/index.js';
import { withSandbox } from '../run.js';
import { composeMigration } from './compose.js';
import { checkNotWritten, findDestination, loadDestinationProject } from './destination.js';
import type { GeneratedMigration, MigrationFormat } from './formats/formats.js';
import type { GenerateOptions } from './generate.js';
import { EMPTY_PLAN, type MigrationPlan } from './plan/plan.js';
import { describeSettingEffect } from './plan/settings.js';
import { applyBothWays } from './rehearse.js';
import { emptyResult } from './result.js';
import { migrationSignature } from './signature.js';
import type { SourceAudit } from './source-report.js';
import { deliverMigration } from './write.js';

export async function generateFromAudit(
  report: SourceAudit,
  options: GenerateOptions,
): Promise<GenerateReport> {
  const { recommendation, server } = report;
  const { candidate, proven, reason } = recommendation;
  const stored = options.migration === false ? [] : recommendation.stored;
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
    ...emptyResult(candidate, report.id),
    proven,
    application,
    notes: doubt,
    caveats: [...report.statements.flatMap(({ assumptions }) => assumptions), ...report.caveats],
  };
  if (stored.length === 0) return result;

  const destination = await findDestination(await loadDestinationProject(options.config), options);
  const signature = migrationSignature(`The candidate ${candidate}`, report.id);
  if (!options.dryRun) checkNotWritten(destination, signature);
  const plan: MigrationPlan = {
    ...EMPTY_PLAN,
    settings: stored,
    vectorSchema: server.vectorSchema,
    needs: newestFeatureIn(stored.map(({ name }) => name).join(' ')),
  };
  const effects = stored.map(describeSettingEffect);
  const header = [...doubt, signature, describeEvidence(report)];
  const migration = composeMigration(plan, destination, { title: candidate, header, notes: effects });
  await rehearseSettings(plan, { format: destination.format, migration }, options);
  return deliverMigration(
    { ...result, notes: [...doubt, ...effects] },
    migration,
    destination,
    options.dryRun,
  );
}

function describeEvidence({ scopes, judgedRows, recommendation, createdAt }: AuditReport): string {
  const failing = scopes.filter(({ verdict }) => verdict === 'fail').length;
  return `On ${createdAt.slice(0, 10)}, at ${count(judgedRows, 'row')} in production, ${formatInteger(failing)} of ${count(scopes.length, 'scope')} got too few rows or the wrong ones. The fix is to ${recommendation.reason}`;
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
  const rehearse = async (database: Database) => {
    const roles = new SchemaRoles(database.host.isShared);
    await applyScript(database, { file: 'the rehearsal', text, generated: true }, { roles });
    for (const role of unique(logins)) await database.query(roles.standInSql(role));
    const progress = (step: string) => options.onProgress?.(`rehearsing ${step}`);
    await applyBothWays(database, { ...written, roles, progress });
  };
  await withSandbox(options, ({ empty }) => empty.withCopy(rehearse));
}
