// The steps that every capture takes once it has seen the searches: binds them, and works out the project's new files.
import { ignoreRefusal } from '../../core/index.js';
import type { Sandbox } from '../../postgres/index.js';
import { fileRef, readQueryAsText, type ProjectQuery } from '../../project/index.js';
import type { ApplicationSearch } from '../observed/find.js';
import { findValuesInCode } from './constants.js';
import { draftSearches } from './draft.js';
import { statementFile, type CaptureProject } from './project.js';
import { loadWithSchema, withSchema, type AppliedSchema } from './schema.js';
import { planUpdate, type Capture, type ProjectUpdate } from './update.js';

export interface CaptureJob {
  readonly project: CaptureProject;
  /** The config's queries that capture did not write. */
  readonly ownQueries: readonly ProjectQuery[];
  /** The SQL of the config that this capture will not replace, and whose tables the schema must keep. */
  readonly otherSql: readonly string[];
  readonly progress: (message: string) => void;
  readonly signal?: AbortSignal;
}

/** What a command, a log or a live database has shown. */
export interface Observation extends Omit<Capture, 'searches'> {
  readonly searches: readonly ApplicationSearch[];
  /** Whether the calls are production's, and not a test's. */
  readonly isLive: boolean;
  /** Why every search's entry is a guess, if it is. */
  readonly guess?: string;
}

/** `source` is the one that the capture will have. */
export async function startJob(
  project: CaptureProject,
  source: string,
  { onProgress = () => undefined, signal }: { onProgress?: CaptureJob['progress']; signal?: AbortSignal },
): Promise<CaptureJob> {
  const { root, folder, config, record, texts, configError } = project;
  const recorded = Object.entries(record.searches).map(([name, each]) => ({
    ...each,
    file: statementFile(folder, name),
  }));
  const ownQueries = [];
  for (const [name, query] of Object.entries(config.queries ?? {})) {
    if (recorded.some(({ file }) => file === fileRef(root, query.sql).file)) continue;
    const own = await readQueryAsText(root, name, query, configError).catch(ignoreRefusal);
    if (own) ownQueries.push(own);
  }
  const { after } = (await loadWithSchema(project, { config: {} })).schema;
  const otherSql = [
    ...[...ownQueries.map(({ source }) => source), ...after].map(({ text }) => text),
    ...recorded.flatMap((each) => (each.source === source ? [] : (texts.get(each.file) ?? []))),
  ];
  return { project, ownQueries, otherSql, progress: onProgress, signal };
}

export async function finishJob(
  sandbox: Sandbox,
  job: CaptureJob,
  observation: Observation,
): Promise<ProjectUpdate> {
  const { project, ownQueries, progress } = job;
  progress('checking the searches');
  const loaded = await loadWithSchema(project, observation.schema);
  const texts = observation.searches.map(({ statement }) => statement.text);
  const capture = await withSchema(sandbox, loaded, texts, (applied) =>
    draftCapture(project, applied, observation),
  );
  return planUpdate(project, capture, ownQueries);
}

export async function draftCapture(
  project: CaptureProject,
  applied: AppliedSchema,
  observation: Observation,
): Promise<Capture> {
  const { searches: observed, isLive, guess } = observation;
  const inCode = await findValuesInCode(project.root, observed, project.folder);
  const { searches: drafts, findings } = await draftSearches({ ...applied, inCode, isLive }, observed);
  const searches = drafts.map((each) =>
    guess ? { ...each, guesses: { sql: guess, ...each.guesses } } : each,
  );
  const isComplete = observation.isComplete && findings.length === 0;
  return { ...observation, isComplete, searches, findings: [...observation.findings, ...findings] };
}
