import { isPerScope, type MigrationPlan, type ReversibleChange } from '../plan/plan.js';
import { databaseCheckSteps, definitionCheckSteps, validityCheckSteps } from './checks.js';
import {
  attachPartitionSteps,
  buildIndexSteps,
  dropIndexSteps,
  dropPartitionedSteps,
  indexCommentSteps,
} from './indexes.js';
import { dropScopesTableStep, findScopesSteps, labelScopeSetStep } from './scopes.js';
import {
  loadPgvectorStep,
  RESTORE_SESSION,
  sessionSetupSteps,
  storeSettingSteps,
  type BuildMemory,
} from './settings.js';
import {
  changeStep,
  withComment,
  type FormatCapabilities,
  type MigrationStages,
  type MigrationStep,
} from './step.js';

/** Turns a plan into statements, in an order that always leaves searches with either the old indexes or the new. */
export function planToStages(
  plan: MigrationPlan,
  capabilities: FormatCapabilities,
  memories: readonly BuildMemory[],
): MigrationStages {
  const { builds, drops, tables } = plan;
  const perScope = builds.filter(isPerScope);
  const isLongRunning = tables.length > 0;
  const analyzeSteps = tables.map(({ sqlName }) => changeStep(`ANALYZE ${sqlName}`, { name: 'ANALYZE' }));
  return {
    isLongRunning,
    opening: [
      ...(isLongRunning ? sessionSetupSteps(memories) : []),
      ...perScope.flatMap(findScopesSteps),
      ...databaseCheckSteps(plan, capabilities),
      ...definitionCheckSteps(plan),
      ...defineObjects(plan.additions, plan),
    ],
    builds: buildIndexSteps(plan, capabilities),
    handover: [
      ...(capabilities.canRunQueryResults ? [] : attachPartitionSteps(builds)),
      ...validityCheckSteps(plan, capabilities),
      ...indexCommentSteps(builds),
      ...plan.scopeSets.map(labelScopeSetStep),
      ...defineObjects(plan.replacements, plan),
      ...storeSettingSteps(plan),
      ...dropPartitionedSteps(drops),
    ],
    drops: dropIndexSteps(drops, capabilities),
    closing: [
      ...plan.removals.map(removeObject),
      ...withComment('The planner needs fresh statistics.', analyzeSteps),
      ...perScope.map(dropScopesTableStep),
      ...(isLongRunning ? [RESTORE_SESSION] : []),
    ],
  };
}

function defineObjects(objects: readonly ReversibleChange[], plan: MigrationPlan): MigrationStep[] {
  const steps = objects.map(({ apply, routine }) => changeStep(apply, { verbatim: routine !== undefined }));
  if (!objects.some(({ routine }) => routine)) return steps;
  if (objects.every(({ onlySettings }) => onlySettings)) return [loadPgvectorStep(plan), ...steps];
  const why = "A function's body is read under its caller's search path, not under this one.";
  return [
    loadPgvectorStep(plan),
    changeStep('SET check_function_bodies = off', { name: 'TRUST_BODIES', why }),
    ...steps,
    changeStep('RESET check_function_bodies', { name: 'CHECK_BODIES' }),
  ];
}

function removeObject({ apply, routine }: ReversibleChange): MigrationStep {
  const waives = routine && { rule: 'ban-drop-function', reason: 'the other direction added it' };
  return changeStep(apply, { waives });
}
