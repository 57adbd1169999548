import { isPerScope, type Plan, type Reversible } from '../plan/plan.js';
import { checkBuilt, checkDatabase, checkDefinitions } from './checks.js';
import { buildIndexes, dropIndexes, dropPartitioned, restoreComments } from './indexes.js';
import { attachLeaves } from './partitions.js';
import { closeSession, openSession, type Memory } from './session.js';
import { storeSettings } from './settings.js';
import { changes, explained, type Abilities, type Stages, type Step } from './step.js';
import { findScopes, forgetScopes } from './wanted.js';

/** A plan as statements. At every point between them, searches have either the old indexes or the new. */
export function stagesOf(plan: Plan, abilities: Abilities, memory: Memory | undefined): Stages {
  const { builds, drops, tables, settings } = plan;
  const perScope = builds.filter(isPerScope);
  const touchesTables = tables.length > 0;
  return {
    opening: [
      ...(touchesTables ? openSession(memory) : []),
      ...perScope.flatMap(findScopes),
      ...checkDatabase(plan, abilities),
      ...checkDefinitions(plan),
      ...apply(plan.additions, plan),
    ],
    builds: buildIndexes(builds, abilities),
    handover: [
      ...(abilities.canLookUp ? [] : attachLeaves(builds)),
      ...checkBuilt(builds),
      ...restoreComments(builds),
      ...apply(plan.replacements, plan),
      ...(settings.length > 0 ? [loadPgvector(plan), ...storeSettings(settings)] : []),
      ...dropPartitioned(drops),
    ],
    drops: explained(
      builds.length > 0 ? 'Only now can the old go.' : 'This lets reads and writes go on.',
      dropIndexes(drops, abilities),
    ),
    closing: [
      ...apply(plan.removals, plan),
      ...explained(
        'The planner needs fresh statistics.',
        tables.map(({ sqlName }) => changes(`ANALYZE ${sqlName}`)),
      ),
      ...perScope.map(forgetScopes),
      ...(touchesTables ? closeSession(memory) : []),
    ],
  };
}

function apply(list: readonly Reversible[], plan: Plan): Step[] {
  const steps = list.map(({ apply: sql, isFunction }): Step => {
    const waives = /^DROP ROUTINE/.test(sql)
      ? { rule: 'ban-drop-function', reason: 'the other direction added it' }
      : undefined;
    return { ...changes(sql), verbatim: isFunction, waives };
  });
  if (!list.some(({ apply: sql, isFunction }) => isFunction && sql.startsWith('CREATE'))) return steps;
  return [
    loadPgvector(plan),
    {
      ...changes('SET check_function_bodies = off'),
      why: "A function's body is read under its caller's search path, not under this one.",
    },
    ...steps,
    changes('RESET check_function_bodies'),
  ];
}

function loadPgvector({ vectorSchema }: Plan): Step {
  return {
    ...changes(`SELECT '[1]'::${vectorSchema}.vector`),
    why: 'Until pgvector is loaded in this session, only a superuser may store its settings.',
  };
}
