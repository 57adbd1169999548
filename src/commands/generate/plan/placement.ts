// Decides where each of a candidate's settings is made: on the function that searches, by the application for one
// query, or for a role or the database. It takes the narrowest of those, unless the user asks for a stored setting.
import { count, list, unique, type StoredSettingChange, type UncoveredSearch } from '../../../core/index.js';
import type { PreparedProject } from '../../../corpus/index.js';
import { mentionsName, type Query } from '../../../postgres/index.js';
import {
  parseCandidate,
  readMatchingFiles,
  type Candidate,
  type CandidateSetting,
} from '../../../project/index.js';
import { printName, type Routine } from '../../../sql/index.js';
import { oneLineLiteral } from '../sql-text.js';
import { storageLevels } from './plan.js';
import { canBeStored, describeSettingEffect, planStoredSettings, SAFE_TO_STORE } from './settings.js';

export interface PlacementRules {
  readonly mayAlterFunctions: boolean;
  /** Which settings to store: those that the candidate writes with ALTER, all that can be, or none. */
  readonly stores: 'as-written' | 'all' | 'none';
  /** The searches of the project that the config does not cover, each with the code in which it is. */
  readonly unmeasured: readonly string[];
}

export interface PlacedCandidate {
  /** The candidate, with an ALTER FUNCTION in place of each setting that is made on a function. */
  readonly candidate: Candidate;
  readonly altersFunctions: boolean;
  /** Those of its settings that the migration stores, and the changes that do so. The application makes the others. */
  readonly stored: readonly CandidateSetting[];
  readonly storedChanges: readonly StoredSettingChange[];
  /** Whether `--store` would store a setting that is now the application's. */
  readonly mayBeStored: boolean;
  readonly notes: readonly string[];
}

/** The code of each search that the config does not cover. One that capture may have recorded is taken to be covered. */
export async function readUnmeasuredCode(
  uncovered: readonly UncoveredSearch[],
  { project, schema }: PreparedProject,
): Promise<string[]> {
  const texts = [];
  for (const { kind, file, name } of uncovered.filter(({ mayBeCaptured }) => !mayBeCaptured)) {
    // A function's file may define the measured function too, so only its own body is taken.
    const bodies = schema.catalog.routines.filter((each) => kind === 'function' && name?.endsWith(each.name));
    const sources = kind === 'function' ? [] : await readMatchingFiles(project.root, [file], /./);
    texts.push([...bodies.map(({ body }) => body), ...sources.map(({ text }) => text)].join('\n'));
  }
  return texts;
}

export function placeSettings(
  given: Candidate,
  prepared: PreparedProject,
  { mayAlterFunctions, stores, unmeasured }: PlacementRules,
): PlacedCandidate {
  const { project, queries, schema } = prepared;
  const changesFor = (settings: readonly CandidateSetting[]) => planStoredSettings(settings, queries, schema);
  const asked = given.settings.filter(
    ({ storedFor }) => stores === 'all' || (stores === 'as-written' && storedFor !== undefined),
  );
  const isTooWide = (setting: CandidateSetting) =>
    unmeasured.length > 0 &&
    changesFor([setting]).some(({ holder }) => storageLevels(holder).includes('database'));
  const storable = asked.filter((setting) => canBeStored(setting, project.queries));
  const stored = storable.filter((setting) => !isTooWide(setting));

  const statements: string[] = [];
  const settings = given.settings.flatMap((setting) => {
    if (!mayAlterFunctions || stored.includes(setting)) return setting;
    const inFunctions = queries.filter((query) =>
      canMoveIntoFunction(setting, query, given, queries, unmeasured),
    );
    for (const routine of inFunctions.flatMap((query) => calledFunction(query) ?? [])) {
      statements.push(
        `ALTER FUNCTION ${signature(routine)} SET ${setting.name} = ${oneLineLiteral(setting.value)};`,
      );
    }
    const rest = setting.queries.filter((name) => !inFunctions.some((query) => query.name === name));
    return rest.length > 0 ? { ...setting, queries: rest } : [];
  });
  const source = { file: given.source?.file ?? given.name, text: unique(statements).join('\n') };
  const alters = statements.length > 0 ? parseCandidate(given.name, source, []).ddl : [];

  const storedChanges = changesFor(stored);
  const names = (some: readonly CandidateSetting[]) => list(unique(some.map(({ name }) => name)));
  const tooWide = storable.filter((setting) => !stored.includes(setting));
  const mayBeStored =
    stores === 'as-written' &&
    mayAlterFunctions &&
    settings.some((setting) => setting.storedFor === undefined && canBeStored(setting, project.queries));
  const unsafe = asked.filter((setting) => !storable.includes(setting));
  return {
    candidate: { ...given, settings, ddl: [...given.ddl, ...alters] },
    altersFunctions: alters.length > 0,
    stored,
    storedChanges,
    mayBeStored,
    notes: [
      storedChanges.map(describeSettingEffect),
      alters.length > 0
        ? 'A later CREATE OR REPLACE FUNCTION takes a setting away again, unless it repeats the SET clause.'
        : [],
      tooWide.length > 0
        ? `The migration does not store ${names(tooWide)} for the database, since that would also change ${count(unmeasured.length, 'search', 'searches')} that the config does not cover. Add those to the config, or list them under ignoreSearches.`
        : [],
      unsafe.length > 0
        ? `The migration does not store ${names(unsafe)}: a query sets that itself, or it would change statements that were not measured under it.`
        : [],
    ].flat(),
  };
}

/** A function's setting holds for all its callers, so each query that reaches it must have been measured under the setting. */
function canMoveIntoFunction(
  { name, queries: measured }: CandidateSetting,
  query: Query,
  { replacements, ddl }: Candidate,
  all: readonly Query[],
  unmeasured: readonly string[],
): boolean {
  const routine = calledFunction(query);
  if (!routine || !SAFE_TO_STORE.test(name) || replacements.has(query.name)) return false;
  if (unmeasured.some((code) => mentionsName(code, routine.name))) return false;
  // A value that a function sets itself overrode the candidate's when that was measured.
  const mayBeSetInside =
    query.innerSettings.has(name) ||
    ddl.some(({ node, source }) => !('IndexStmt' in node) && source.text.toLowerCase().includes(name));
  const callers = all.filter(({ routines }) =>
    routines.some((each) => signature(each) === signature(routine)),
  );
  return !mayBeSetInside && callers.every((caller) => measured.includes(caller.name));
}

/** The outermost function through which a statement reaches its search. */
function calledFunction({ routines }: Query): Routine | undefined {
  return routines.find(({ language, isExpression }) => language !== 'view' && !isExpression);
}

function signature({ schema, name, arguments: inputs }: Routine): string {
  return `${printName(schema)}.${printName(name)}(${inputs.map(({ sqlType }) => sqlType).join(', ')})`;
}
