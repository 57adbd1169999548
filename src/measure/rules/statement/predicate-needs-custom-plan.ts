import { count } from '../../../core/index.js';
import type { StatementRule } from '../rule.js';

/**
 * Reports a partial index that the statement can use only if the planner sees a parameter's value, which a generic
 * plan does not.
 */
export const predicateNeedsCustomPlan: StatementRule = ({ indexes, prepared, settings }) => {
  const mode = settings?.get('plan_cache_mode');
  if (mode === 'force_custom_plan') return [];
  const [first, ...others] = indexes.filter(({ planner }) => planner === 'custom-plan');
  if (!first) return [];
  const conditions = first.missing.join(' AND ') || (first.predicate ?? '');
  const alike =
    others.length > 0 ? ` The same goes for ${count(others.length, 'more index', 'more indexes')}.` : '';
  const cause = `${first.index} needs ${conditions}, which this statement meets only through a parameter`;
  return {
    rule: 'predicate-needs-custom-plan',
    severity: prepared || mode === 'force_generic_plan' ? 'warning' : 'note',
    cause,
    message: `${cause}. A prepared statement can move to a generic plan on its sixth run, and lose the index.${alike}`,
    help: `${prepared ? '' : 'if the statement is prepared, '}set plan_cache_mode = force_custom_plan, or write the value as a literal`,
    fix: { settings: { plan_cache_mode: 'force_custom_plan' } },
  };
};
