// `advisor generate`: decides which migration is wanted. That is the fix which a report recommends, the update of the
// per-scope indexes that an earlier one built, or the drop that an earlier one left for later.
import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { AdvisorError, BASELINE, ignoreRefusal, type GenerateReport } from '../../core/index.js';
import { loadProject } from '../../project/index.js';
import type { EffortOptions, RunOptions } from '../run.js';
import { parseFormatId } from './destination.js';
import { findPendingDrops, generateLaterDrop } from './drop-old.js';
import { generateFromAudit } from './from-audit.js';
import { generateFromCandidate } from './from-candidate.js';
import { readProduction } from './production.js';
import { findCandidatesFolder, findChangedInputs, readSourceReport } from './source-report.js';
import { findScopeUpkeep, generateScopeUpdate, type ScopeUpkeep } from './update-scopes.js';

/** `profile`, `builds`, `jobs` and `seed` are for the rehearsal. All but `jobs` default to the report's. */
export interface GenerateOptions extends RunOptions, EffortOptions {
  /** A candidate's name or file. Default: the one that the report recommends. */
  readonly candidate?: string;
  /** A `report.json`, or its folder. Default: the newest under `reports` beside the config file. */
  readonly report?: string;
  /** The format of the migration, named after the tool that will run it. Default: the project's own. */
  readonly as?: string;
  /** The folder to write in. Default: the project's migrations folder. */
  readonly out?: string;
  /** A live database from which to read today's scopes and indexes. It is only read. */
  readonly url?: string;
  /** Store the settings for the application's role or the database, in place of SET LOCAL. */
  readonly store?: boolean;
  /** With false, take the best fix that the application can make alone, and write nothing. */
  readonly migration?: boolean;
  /** Drop the old indexes, because the application's change has shipped. */
  readonly dropOld?: boolean;
  /** Rehearse, but write nothing. */
  readonly dryRun?: boolean;
  /** Accept a candidate that did not pass. */
  readonly force?: boolean;
}

/**
 * Turns a measured candidate into a production migration, rehearses that, and writes it if the rehearsal passes.
 *
 * @throws AdvisorError if the report is out of date, no safe migration can be written, or the rehearsal cannot run.
 */
export async function generate(options: GenerateOptions = {}): Promise<GenerateReport> {
  const { config = 'advisor.yaml', url, dropOld, candidate } = options;
  checkOptions(options);
  const production = url === undefined ? undefined : await readProduction(url, options);
  const pending = dropOld && candidate === undefined ? await findPendingDrops(options) : undefined;
  if (pending) return generateLaterDrop(pending, options, production);

  const upkeep = production && (await findScopeUpkeep(production, options));
  if (upkeep && !(await hasNewFix(upkeep, options))) return generateScopeUpdate(upkeep, options);

  // If the config is missing, loading it throws. That error is more useful than one about a missing report.
  const report = await readSourceReport(dirname(resolve(config)), options.report).catch(
    async (error: unknown) => {
      if (!existsSync(config) && options.report === undefined) await loadProject(config);
      throw error;
    },
  );
  return report.kind === 'audit'
    ? generateFromAudit(report, options)
    : generateFromCandidate(report, options, production);
}

function checkOptions({ as, migration, store, dropOld, url }: GenerateOptions): void {
  if (as !== undefined) parseFormatId(as);
  const other = Object.entries({ '--store': store, '--drop-old': dropOld, '--url': url }).find(
    ([, value]) => value,
  );
  if (migration === false && other) {
    throw new AdvisorError(`${other[0]} is for a migration, and --no-migration asks for none`, {
      help: 'give one of the two',
    });
  }
}

/** Whether a report has a fix that the live database's per-scope indexes did not come from, and that is still wanted. */
async function hasNewFix(
  { sets }: ScopeUpkeep,
  { config = 'advisor.yaml', candidate, report: named }: GenerateOptions,
): Promise<boolean> {
  const root = dirname(resolve(config));
  const report = await readSourceReport(root, named).catch(ignoreRefusal);
  if (report && sets.some((set) => set.report === report.id)) return false;
  if ((candidate ?? named) !== undefined) return true;
  if (!report || report.kind === 'audit' || (report.recommendation.candidate ?? BASELINE) === BASELINE) {
    return false;
  }
  const project = await loadProject(config, findCandidatesFolder(report, root));
  return findChangedInputs(report, project).length === 0;
}
