// Binds a statement that no config describes, and chooses its parameters from what was seen of its calls.
import { AdvisorError } from '../../core/index.js';
import { catchProjectError } from '../../measure/index.js';
import { exactFallback, type BoundQuery } from '../../postgres/index.js';
import { readQuery, type Project, type ProjectQuery } from '../../project/index.js';
import { statementShape, withParameterTypes } from '../../sql/index.js';
import { dummyValue, TYPES_TO_TRY } from '../init/draft-queries.js';
import type { Assumptions } from './assumptions.js';
import type { ApplicationSearch } from './find.js';
import { shapeOf } from './merge.js';
import { chooseOptionalFilters } from './scopes.js';
import { chooseFilterSettings, type SessionFlags } from './session.js';
import { chooseParameters } from './values.js';

interface BindingContext {
  readonly project: Project;
  readonly flags: SessionFlags & { readonly limit?: number };
  readonly assumptions: Assumptions;
  readonly bind: (query: ProjectQuery) => Promise<BoundQuery>;
}

/** An exact twin is taken for a statement's fallback only if it is called this often, and so is no one's experiment. */
const LEAST_FALLBACK_SHARE = 0.05;

/** `own` is what is known of the statement's session. */
export async function bindObserved(
  found: ApplicationSearch,
  own: Pick<ProjectQuery, 'name' | 'role' | 'login' | 'bypassRls' | 'settings' | 'fallback'>,
  { project, flags, assumptions, bind }: BindingContext,
): Promise<{ query: ProjectQuery; bound: BoundQuery }> {
  const unknown = new Set<number>();
  const lastResort = (number: number, type: string) => {
    unknown.add(number);
    return { value: dummyValue(type) };
  };
  const draft = async (text: string): Promise<ProjectQuery> => {
    const config = { sql: '', params: {}, settings: {}, prepared: found.prepared };
    const source = { ...found.statement, text };
    return {
      ...(await readQuery(own.name, config, () => Promise.resolve({ source }), project.configError)),
      ...own,
      lastResort,
    };
  };
  const first = await bindWithTypes(found.statement.text, draft, bind);
  const query = {
    ...first.query,
    params: chooseParameters(
      found,
      first.bound,
      { unknown, chosen: chooseOptionalFilters(found, first.bound, assumptions) },
      { limit: flags.limit, k: project.bars.k },
      assumptions,
    ),
    settings: { ...own.settings, ...chooseFilterSettings(found, first.bound, flags, assumptions) },
  };
  return { query, bound: await bind(query) };
}

/** Finds the statement that advisor gives as another's exact fallback, if the application sends that too. */
export function findExactTwin(
  found: ApplicationSearch,
  bound: BoundQuery,
  all: readonly ApplicationSearch[],
): ApplicationSearch | undefined {
  if (found.configured ?? bound.unfollowed) return undefined;
  const shape = statementShape(exactFallback(bound).text);
  return all.find(
    (other) =>
      other !== found &&
      other.user === found.user &&
      (other.calls ?? 0) >= LEAST_FALLBACK_SHARE * (found.calls ?? 0) &&
      shapeOf(other) === shape,
  );
}

/** A driver declares the types that Postgres cannot infer, as in `$1 IS NULL`. Neither a log nor the view shows them. */
async function bindWithTypes(
  text: string,
  draft: (text: string) => Promise<ProjectQuery>,
  bind: (query: ProjectQuery) => Promise<BoundQuery>,
): Promise<{ query: ProjectQuery; bound: BoundQuery }> {
  const query = await draft(text);
  const result = await bind(query).catch(catchProjectError);
  if (!(result instanceof AdvisorError)) return { query, bound: result };
  const untyped = /could not determine data type of parameter \$(\d+)/.exec(result.message)?.[1];
  for (const type of untyped ? TYPES_TO_TRY : []) {
    const typed = withParameterTypes(text, new Map([[Number(query.placeholder(Number(untyped)).key), type]]));
    const retried = typed !== text && (await bindWithTypes(typed, draft, bind).catch(catchProjectError));
    if (retried && !(retried instanceof AdvisorError)) return retried;
  }
  throw result;
}
