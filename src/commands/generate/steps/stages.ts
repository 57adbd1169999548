import { isPerScope, type MigrationPlan, type Reversible } from '../plan/plan.js';
import { checkDatabase } from './check-database.js';
import { checkBuilt, checkDefinitions } from './check-indexes.js';
import { buildIndexes, dropIndexes, dropPartitioned, restoreComments } from './indexes.js';
import { attachLeaves } from './partitions.js';
import { openSession, RESTORE_SESSION, type Memory } from './session.js';
import { loadPgvectorStep, storeSettings } from './settings.js';
import { changes, explained, type Abilities, type MigrationStep, type Stages } from './step.js';
import { findScopesSteps, forgetScopes } from './wanted.js';

/** A plan as statements. At every point between them, searches have either the old indexes or the new. */
export function stagesOf(plan: MigrationPlan, abilities: Abilities, memories: readonly Memory[]): Stages {
  const { builds, drops, tables } = plan;
  const perScope = builds.filter(isPerScope);
  const isLong = tables.length > 0;
  const analyses = tables.map(({ sqlName }) => changes(`ANALYZE ${sqlName}`));
  return {
    isLong,
    opening: [
      ...(isLong ? openSession(memories) : []),
      ...perScope.flatMap(findScopesSteps),
      ...checkDatabase(plan, abilities),
      ...checkDefinitions(plan),
      ...define(plan.additions, plan),
    ],
    builds: buildIndexes(builds, abilities),
    handover: [
      ...(abilities.canLookUp ? [] : attachLeaves(builds)),
      ...checkBuilt(builds),
      ...restoreComments(builds),
      ...define(plan.replacements, plan),
      ...storeSettings(plan),
      ...dropPartitioned(drops),
    ],
    drops: explained(
      builds.length > 0 ? 'Only now can the old go.' : 'This lets reads and writes go on.',
      dropIndexes(drops, abilities),
    ),
    closing: [
      ...plan.removals.map(remove),
      ...explained('The planner needs fresh statistics.', analyses),
      ...perScope.map(forgetScopes),
      ...(isLong ? [RESTORE_SESSION] : []),
    ],
  };
}

function define(objects: readonly Reversible[], plan: MigrationPlan): MigrationStep[] {
  const steps = objects.map(({ apply, routine }): MigrationStep => ({
    ...changes(apply),
    verbatim: routine !== undefined,
  }));
  if (!objects.some(({ routine }) => routine)) return steps;
  const why = "A function's body is read under its caller's search path, not under this one.";
  return [
    loadPgvectorStep(plan),
    { ...changes('SET check_function_bodies = off'), why },
    ...steps,
    changes('RESET check_function_bodies'),
  ];
}

function remove({ apply, routine }: Reversible): MigrationStep {
  return {
    ...changes(apply),
    waives: routine && { rule: 'ban-drop-function', reason: 'the other direction added it' },
  };
}
