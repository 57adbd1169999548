import { isPerScope, type MigrationPlan, type ReversibleChange } from '../plan/plan.js';
import { databaseCheckSteps } from './check-database.js';
import { definitionCheckSteps, validityCheckSteps } from './check-indexes.js';
import { buildIndexSteps, dropIndexSteps, dropPartitionedSteps, indexCommentSteps } from './indexes.js';
import { attachPartitionSteps } from './partitions.js';
import { RESTORE_SESSION, sessionSetupSteps, type BuildMemory } from './session.js';
import { loadPgvectorStep, storeSettingSteps } from './settings.js';
import {
  changeStep,
  withComment,
  type FormatCapabilities,
  type MigrationStages,
  type MigrationStep,
} from './step.js';
import { dropScopesTableStep, findScopesSteps } from './wanted.js';

/** A plan as statements. At every point between them, searches have either the old indexes or the new. */
export function planToStages(
  plan: MigrationPlan,
  abilities: FormatCapabilities,
  memories: readonly BuildMemory[],
): MigrationStages {
  const { builds, drops, tables } = plan;
  const perScope = builds.filter(isPerScope);
  const isLong = tables.length > 0;
  const analyses = tables.map(({ sqlName }) => changeStep(`ANALYZE ${sqlName}`));
  return {
    isLong,
    opening: [
      ...(isLong ? sessionSetupSteps(memories) : []),
      ...perScope.flatMap(findScopesSteps),
      ...databaseCheckSteps(plan, abilities),
      ...definitionCheckSteps(plan),
      ...define(plan.additions, plan),
    ],
    builds: buildIndexSteps(builds, abilities),
    handover: [
      ...(abilities.canLookUp ? [] : attachPartitionSteps(builds)),
      ...validityCheckSteps(builds),
      ...indexCommentSteps(builds),
      ...define(plan.replacements, plan),
      ...storeSettingSteps(plan),
      ...dropPartitionedSteps(drops),
    ],
    drops: withComment(
      builds.length > 0 ? 'Only now can the old go.' : 'This lets reads and writes go on.',
      dropIndexSteps(drops, abilities),
    ),
    closing: [
      ...plan.removals.map(remove),
      ...withComment('The planner needs fresh statistics.', analyses),
      ...perScope.map(dropScopesTableStep),
      ...(isLong ? [RESTORE_SESSION] : []),
    ],
  };
}

function define(objects: readonly ReversibleChange[], plan: MigrationPlan): MigrationStep[] {
  const steps = objects.map(({ apply, routine }): MigrationStep => ({
    ...changeStep(apply),
    verbatim: routine !== undefined,
  }));
  if (!objects.some(({ routine }) => routine)) return steps;
  const why = "A function's body is read under its caller's search path, not under this one.";
  return [
    loadPgvectorStep(plan),
    { ...changeStep('SET check_function_bodies = off'), why },
    ...steps,
    changeStep('RESET check_function_bodies'),
  ];
}

function remove({ apply, routine }: ReversibleChange): MigrationStep {
  return {
    ...changeStep(apply),
    waives: routine && { rule: 'ban-drop-function', reason: 'the other direction added it' },
  };
}
