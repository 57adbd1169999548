// The few scopes on which fixes are screened and their costs compared.
import { groupBy, minBy, range, sum, unique } from '../../../core/index.js';
import { totalRows, type LiveScope } from '../../../corpus/index.js';
import { isExact, type Survey } from '../../../measure/index.js';
import type { OpenedSearch } from '../statements/open.js';

/** A statement that fails, with the survey of it as it runs today. */
export interface FailingSearch {
  readonly opened: OpenedSearch;
  readonly survey: Survey;
}

export interface PanelScope {
  readonly search: FailingSearch;
  readonly scope: LiveScope;
}

const SIZES = 4;

export class Panel {
  /** The scope that last ruled out a fix comes first, since it is the likeliest to rule out the next. */
  members: readonly PanelScope[];

  /** Each statement gives the scope that does worst today, and some of every size among those on the index. */
  constructor(readonly searches: readonly FailingSearch[]) {
    this.members = searches.flatMap((search) => {
      const worst = minBy(search.survey.failing, ({ tally }) => tally.summarise().recall ?? 1).scope;
      const scopes = scopesThatMatter(search);
      const sizes = scopes.map(({ rows }) => rows);
      const [largest, smallest] = [Math.max(...sizes), Math.min(...sizes)];
      const spread = range(SIZES).map((step) => {
        const rows = largest * (smallest / largest) ** (step / (SIZES - 1));
        return minBy(scopes, (each) => sizeGap(each.rows, rows));
      });
      return unique([worst, ...spread]).map((scope) => ({ search, scope }));
    });
  }

  /** Adds a scope that ruled out a fix, or moves it to the front. */
  putFirst(search: FailingSearch, scope: LiveScope): void {
    this.members = [{ search, scope }, ...this.members.filter((member) => member.scope !== scope)];
  }

  /**
   * Estimates the mean of a figure over all searches. Each member stands for the scopes that are nearest to it in size.
   * How calls are spread is unknown, so half are taken to go evenly to scopes, and half in proportion to their rows.
   */
  mean(figureOf: (member: PanelScope) => number): number {
    const parts = this.searches.flatMap((search) => {
      const own = this.members.filter((member) => member.search === search);
      const nearest = ({ rows }: LiveScope) => minBy(own, ({ scope }) => sizeGap(scope.rows, rows));
      const scopes = scopesThatMatter(search);
      return groupBy(scopes, nearest).map((group) => {
        const share = (group.length / scopes.length + totalRows(group) / totalRows(scopes)) / 2;
        return share * figureOf(nearest(group[0]));
      });
    });
    return sum(parts) / this.searches.length;
  }
}

/** A scope that is searched exactly and passes costs about the same under every fix. */
function scopesThatMatter({ survey }: FailingSearch): LiveScope[] {
  return survey.scopes
    .filter((each) => (isExact(each) ? each.tally.verdict === 'fail' : !each.tally.isEmpty))
    .map(({ scope }) => scope);
}

function sizeGap(rows: number, other: number): number {
  return Math.abs(Math.log(rows / other));
}
