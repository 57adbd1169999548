// Merges what the config, the logs and pg_stat_statements show of the same statement. A statement is measured once for
// each role and each set of settings that it runs under.
import { groupBy, sum } from '../../core/index.js';
import { hashText } from '../../project/index.js';
import { statementShape } from '../../sql/index.js';
import type { ApplicationSearch } from './find.js';
import { loggedSettings } from './session.js';

type Searches = readonly ApplicationSearch[];

/** Lists the config's statements, and then the others with the most called first. */
export function mergeSources(
  fromConfig: Searches,
  fromLogs: Searches,
  fromStats: Searches,
): ApplicationSearch[] {
  const shapes = new Map(
    [...fromConfig, ...fromLogs, ...fromStats].map((each) => [each.statement, shapeOf(each)]),
  );
  const shape = ({ statement }: ApplicationSearch) => shapes.get(statement);
  const twinsIn = (others: Searches, search: ApplicationSearch) =>
    others.filter((other) => shape(other) === shape(search) && mayShareRole(other, search));
  const unlessIn = (better: Searches) => (search: ApplicationSearch) => twinsIn(better, search).length === 0;

  const seen = [
    ...fromLogs.map((each) => ({ ...each, user: each.user ?? twinsIn(fromStats, each)[0]?.user })),
    ...fromStats.filter(unlessIn(fromLogs)),
  ];
  const observed = groupBy(seen, shape).flatMap(withoutExperiments);
  const others = groupBy(observed.filter(unlessIn(fromConfig)), shape).flatMap(markVariants);
  return [
    ...fromConfig.flatMap((each) => markVariants(addObserved(each, twinsIn(observed, each)))),
    ...others.sort((a, b) => (b.calls ?? 0) - (a.calls ?? 0)),
  ];
}

export function shapeOf({ statement, problem }: ApplicationSearch): string {
  return problem ? statement.text : statementShape(statement.text);
}

/** Whether a statement has so few of the calls that someone is likely to have run it by hand. */
export function isExperiment(calls: number | null, allCalls: number): boolean {
  return calls !== null && calls < Math.min(10, 0.01 * allCalls);
}

/** Someone who tries the application's statement in psql logs in as another role, with other stored settings. */
function withoutExperiments(variants: Searches): ApplicationSearch[] {
  return variants.filter(({ user, source }) => {
    // The view counts over a longer time than a log, so its calls cannot make a logged role look rare.
    const comparable = variants.filter((each) => source !== 'log' || each.source === 'log');
    return !isExperiment(countCalls(comparable.filter((each) => each.user === user)), countCalls(comparable));
  });
}

function countCalls(searches: Searches): number {
  return sum(searches.map(({ calls }) => calls ?? 0));
}

function mayShareRole(...searches: ApplicationSearch[]): boolean {
  return new Set(searches.flatMap(({ role, user }) => role ?? user ?? [])).size <= 1;
}

/** Where the config gives no role or setting, a statement takes those that the application is seen to use. */
function addObserved(search: ApplicationSearch, twins: Searches): ApplicationSearch[] {
  if (twins.length === 0) return [search];
  const runs = twins.map(({ user, role, seen, samples }) => ({ ...search, user, role, seen, samples }));
  return groupBy(runs, describeSession).map((alike) => {
    return { ...alike[0], samples: alike.flatMap(({ samples }) => samples) };
  });
}

/** Calls change from one audit to the next, so the names that a baseline is matched by must not depend on their order. */
function markVariants(variants: Searches): ApplicationSearch[] {
  return variants
    .map((search) => ({ search, session: describeSession(search), size: loggedSettings(search).length }))
    .sort((a, b) => a.size - b.size || (a.session < b.session ? -1 : 1))
    .map(({ search, session }, index) =>
      index === 0 ? search : { ...search, variant: hashText(session).slice(0, 4) },
    );
}

function describeSession(search: ApplicationSearch): string {
  const { configured, user, role } = search;
  const settings = loggedSettings(search).filter(([name]) => configured?.settings[name] === undefined);
  return JSON.stringify([configured?.login ?? user, configured?.role ?? role, settings.sort()]);
}
