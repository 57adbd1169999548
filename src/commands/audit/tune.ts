// Searches among the fixes that need no index build, on the live indexes. Designs are screened on a panel of a few
// scopes, and the cheapest is then tried on every scope. If it fails one, that scope joins the panel.
import {
  at,
  count,
  formatInteger,
  formatScore,
  groupBy,
  meetsBar,
  minBy,
  PROPOSED_METHOD,
  range,
  scanBudget,
  sum,
  unique,
  WORK_TIE_FACTOR,
  type AuditVerdict,
} from '../../core/index.js';
import { totalRows, type LiveScope } from '../../corpus/index.js';
import {
  findNearFlip,
  isExact,
  readSubject,
  runSurveys,
  STANDARDS,
  Survey,
  type Subject,
  type SurveyedScope,
} from '../../measure/index.js';
import { describeScope } from '../../postgres/index.js';
import { classifyChanges, type Candidate } from '../../project/index.js';
import {
  budgetCovering,
  isIterative,
  maxScanLevel,
  scanModesFor,
  type Design,
  type DesignInputs,
  type ScanMode,
} from '../suggest/design.js';
import { toSearchTarget, type SearchTarget } from '../suggest/diagnosis.js';
import { propose } from '../suggest/proposal.js';
import { throttled } from './progress.js';
import type { AuditSite, OpenedSearch } from './statements/open.js';

export interface TriedDesign {
  readonly design: Design;
  readonly candidate: Candidate;
  /** The candidate's form of each statement. */
  readonly subjects: readonly Subject[];
  verdict: AuditVerdict;
  reason: string;
  recall: number;
  fill: number;
  work: number;
  meanMs: number;
  scopesPassed: number;
  /** Whether it was tried beyond the panel. */
  isVerified: boolean;
  /** Whether it was tried on all of the panel. If not, `work` is only a floor. */
  isCosted: boolean;
}

/** A statement that fails, with the survey of it as it runs today. */
export interface FailingSearch {
  readonly opened: OpenedSearch;
  readonly survey: Survey;
}

export interface PanelScope {
  /** The position of its statement. */
  readonly search: number;
  readonly scope: LiveScope;
}

/** Every other level is tried at first, and each level where a step costs most. */
const LEVELS = [0, 2, 4, 5, 6, 7, 8, 9];
/** A scan keeps about 200 bytes for each row that it visits, so no larger budget is tried on a live server. */
const MOST_SCAN_BUDGET = 200_000;
/** On the panel's few probes, recall must clear its bar by this much. */
const SCREENING_MARGIN = 0.02;
const PANEL_SIZES = 4;
const MODE_ORDER: readonly ScanMode[] = ['exact', 'fallback', 'relaxed', 'strict', 'one-pass'];

export class Tuner {
  readonly attempts: TriedDesign[] = [];
  private readonly panel: PanelScope[];
  private readonly inputs: DesignInputs;
  /** The designs of each mode that have not been screened, cheapest first. */
  private readonly untried: Map<ScanMode, Design[]>;
  private readonly showScreening = throttled(() =>
    this.progress(`${count(this.attempts.length, 'fix', 'fixes')} tried so far`),
  );
  private readonly exactCosts = new Map<LiveScope, Pick<TriedDesign, 'work' | 'meanMs'>>();

  constructor(
    private readonly site: AuditSite,
    private readonly searches: readonly FailingSearch[],
    private readonly progress: (message: string) => void,
  ) {
    const { schema, project } = site;
    const targets = searches.map(({ opened: { subject, review }, survey }) => ({
      ...toSearchTarget(subject.query, [review], schema),
      needsLongerShortlist:
        subject.query.hasShortlist && survey.failing.some(({ tally }) => tally.cost.indexes.length === 0),
    }));
    const queries = searches.map(({ opened }) => opened.projectQuery);
    this.inputs = { project: { ...project, queries }, catalog: schema.catalog, targets, otherQueries: [] };
    const structure = { layout: { kind: 'as-is' }, graph: 'plain' } as const;
    const modes = scanModesFor(this.inputs, structure);
    const rows = Math.max(...searches.map(({ opened }) => totalRows(opened.prober.search.census.scopes)));
    const budget = Math.min(MOST_SCAN_BUDGET, budgetCovering(rows));
    const mayRunOut = targets.some(({ settings }) => rows > scanBudget(PROPOSED_METHOD, settings));
    this.untried = new Map(
      MODE_ORDER.filter((mode) => modes.includes(mode)).map((mode) => [
        mode,
        LEVELS.filter((level) => level <= maxScanLevel(this.inputs, { ...structure, mode })).map((level) => {
          return {
            ...structure,
            mode,
            level,
            budget: mayRunOut && isIterative({ mode }) ? budget : undefined,
          };
        }),
      ]),
    );
    this.panel = searches.flatMap(({ survey }, search) =>
      choosePanel(survey).map((scope) => ({ search, scope })),
    );
  }

  /** Goes on until a design has held for every scope, none is left, or the budget is spent to `until`. */
  async run(until: number): Promise<void> {
    const { pacer } = this.site;
    this.progress('trying fixes on the live index');
    while (pacer.spent < until) {
      // Screening may take half of the time that is left, so that there is some in which to prove its winner.
      await this.screenModes((pacer.spent + until) / 2);
      const open = this.attempts.filter(({ verdict, isVerified }) => verdict === 'unproven' && !isVerified);
      if (open.length === 0) return;
      const next = chooseCheapest(open);
      // An exact search is proven by its plans alone, so it is there to fall back on if the time runs out.
      const exact = open.find(({ design }) => design.mode === 'exact');
      if (exact && exact !== next) await this.verify(exact, (pacer.spent + until) / 2);
      if (this.leastWork('pass') < next.work / WORK_TIE_FACTOR) return;
      await this.verify(next, until);
      if (next.verdict !== 'fail') return;
    }
  }

  /** The mean of a figure over the panel. Each scope stands for those nearest to it in size, by their number and their rows. */
  weigh(figureOf: (member: PanelScope) => number): number {
    const shares = this.searches.flatMap(({ survey }, search) => {
      const own = this.panel.filter((member) => member.search === search);
      const scopes = survey.scopes.filter((each) => !isExact(each)).map(({ scope }) => scope);
      const all = scopes.length > 0 ? scopes : own.map(({ scope }) => scope);
      const rows = totalRows(all);
      return groupBy(all, (each) => nearestInSize(own, each)).map((group) => {
        const share = (group.length / all.length + totalRows(group) / rows) / 2;
        return share * figureOf(nearestInSize(own, group[0]));
      });
    });
    return sum(shares) / this.searches.length;
  }

  private leastWork(verdict?: AuditVerdict): number {
    const held = this.attempts.filter((each) =>
      verdict ? each.verdict === verdict : each.verdict !== 'fail',
    );
    return Math.min(...held.map(({ work }) => work));
  }

  /** Screens each mode that has no design left standing, from its narrowest scan until one holds or costs too much. */
  private async screenModes(until: number): Promise<void> {
    for (const [mode, designs] of this.untried) {
      const standing = () =>
        this.attempts.filter(({ design, verdict }) => design.mode === mode && verdict !== 'fail');
      if (standing().length > 0) continue;
      for (let design; this.site.pacer.spent < until && (design = designs.shift());) {
        const leastOfMode = Math.min(...standing().map(({ work }) => work));
        const attempt = await this.screen(design);
        if (!attempt) continue;
        // A wider scan costs more, unless it saves fallbacks.
        const isDearer =
          attempt.work > (mode === 'fallback' ? leastOfMode : WORK_TIE_FACTOR * this.leastWork());
        if (isDearer && mode !== 'fallback') designs.length = 0;
        if (isDearer || (attempt.verdict !== 'fail' && mode !== 'fallback')) break;
      }
    }
  }

  private async screen(design: Design): Promise<TriedDesign | undefined> {
    const attempt = await this.draft(design);
    if (!attempt) return undefined;
    this.showScreening();
    const { bars } = this.site.project;
    const costs = new Map<PanelScope, Pick<TriedDesign, 'work' | 'meanMs'>>();
    for (const member of this.panel) {
      const survey = await this.survey(attempt, member.search, [member.scope], 1);
      const probed = await survey.probeNext();
      if (!probed || survey.timeouts > 0) return undefined;
      costs.set(member, await this.costOf(attempt, member, probed));
      recordScores(attempt, probed);
      const leastRecall = Math.min(1, bars.recall + SCREENING_MARGIN);
      if (meetsBar(attempt.recall, leastRecall) && meetsBar(attempt.fill, bars.fill)) continue;
      reject(attempt, survey, probed);
      // The scope that rules out one design is the likeliest to rule out the next.
      this.panel.unshift(...this.panel.splice(this.panel.indexOf(member), 1));
      break;
    }
    // A design that was ruled out early is charged nothing for the scopes that it did not reach.
    attempt.work = this.weigh((member) => costs.get(member)?.work ?? 0);
    attempt.meanMs = this.weigh((member) => costs.get(member)?.meanMs ?? 0);
    attempt.isCosted = costs.size === this.panel.length;
    this.attempts.push(attempt);
    return attempt;
  }

  private async draft(design: Design): Promise<TriedDesign | undefined> {
    const { pacer, schema } = this.site;
    const { candidate } = propose(design, this.inputs) ?? {};
    if (
      !candidate ||
      candidate.problem ||
      this.attempts.some((each) => each.candidate.name === candidate.name)
    )
      return undefined;
    // Written out, a function that runs as its owner would come under its caller's policies.
    const rewrites = candidate.fallback || candidate.replacements.size > 0;
    const losesOwner = ({ query }: SearchTarget) =>
      query.routines.some(({ runsAsOwner }) => runsAsOwner) && query.table.policies.length > 0;
    if (rewrites && this.inputs.targets.some(losesOwner)) return undefined;
    const target = { database: pacer.session, catalog: schema.catalog, candidate, files: [] };
    const subjects = [];
    for (const { opened } of this.searches) {
      const { query, census } = opened.prober.search;
      subjects.push(await pacer.inSnapshot(() => readSubject(target, query, at(census.scopes, 0).scope)));
    }
    const figures = { recall: 1, fill: 1, work: 0, meanMs: 0, scopesPassed: 0 };
    const reason = 'it held for the few scopes that it was screened on';
    return {
      design,
      candidate,
      subjects,
      verdict: 'unproven',
      reason,
      ...figures,
      isVerified: false,
      isCosted: false,
    };
  }

  /** An exact fallback is not run, so it is charged what the scope's exact search costs, each time that it would be. */
  private async costOf(attempt: TriedDesign, member: PanelScope, { tally }: SurveyedScope) {
    const { searches, work, elapsedMs, fallbacks } = tally.cost;
    const own = { work: work / Math.max(1, searches), meanMs: elapsedMs / Math.max(1, searches) };
    if (attempt.design.mode === 'exact') this.exactCosts.set(member.scope, own);
    const subject = at(attempt.subjects, member.search);
    if (fallbacks === 0 || !subject.hasExactFallback || !subject.fallback) return own;
    let exact = this.exactCosts.get(member.scope);
    if (!exact) {
      const { prober } = at(this.searches, member.search).opened;
      const probes = await prober.search.vectors.draw(member.scope, 'near', { done: 0, count: 1 });
      const second = {
        ...subject,
        statement: subject.fallback,
        fallback: undefined,
        hasExactFallback: false,
      };
      const cost = probes[0] && (await prober.probe(second, member.scope, undefined, probes)).cost;
      exact = { work: cost?.work ?? 0, meanMs: cost?.elapsedMs ?? 0 };
      this.exactCosts.set(member.scope, exact);
    }
    const share = fallbacks / searches;
    return { work: own.work + share * exact.work, meanMs: own.meanMs + share * exact.meanMs };
  }

  private async verify(attempt: TriedDesign, until: number): Promise<void> {
    attempt.isVerified = true;
    const surveys: Survey[] = [];
    for (const [search, { survey }] of this.searches.entries()) {
      const scopes = survey.scopes.filter(({ tally }) => !tally.isEmpty).map(({ scope }) => scope);
      surveys.push(await this.survey(attempt, search, fromBothEnds(scopes), until));
    }
    for (const survey of surveys) {
      // A wider scan is costed higher, which can seem to fix a scope by tipping it to an exact plan that will not last.
      const { surveyed } = (await findNearFlip(survey)) ?? {};
      if (!surveyed) continue;
      reject(attempt, survey, surveyed);
      attempt.reason = `it holds only while Postgres avoids the index, which it is close to using: then ${attempt.reason}`;
      return;
    }
    const total = sum(surveys.map(({ scopes }) => scopes.length));
    const countPassed = () =>
      sum(
        surveys.map(
          (survey) =>
            survey.scopes.filter((each) => each.tally.isEmpty || survey.verdictOf(each) === 'pass').length,
        ),
      );
    const report = throttled(() =>
      this.progress(
        `${attempt.candidate.name} holds for ${countPassed()} of ${count(total, 'scope')} so far`,
      ),
    );
    await runSurveys(this.site.pacer, surveys, {
      until,
      afterRound: (survey, probed) => {
        report();
        const { tally, scope } = probed;
        // A scope that stays too close to a bar to call is no proof either.
        if (survey.verdictOf(probed) === 'pass' || tally.inDoubt.length > 0 || tally.isEmpty) return false;
        reject(attempt, survey, probed);
        this.panel.unshift({ search: surveys.indexOf(survey), scope });
        return true;
      },
    });
    for (const each of surveys.flatMap(({ scopes }) => scopes)) recordScores(attempt, each);
    attempt.scopesPassed = countPassed();
    if (attempt.verdict === 'fail') return;
    attempt.verdict = attempt.scopesPassed === total ? 'pass' : 'unproven';
    attempt.reason =
      attempt.verdict === 'pass'
        ? `it holds for ${total === 1 ? 'the search' : `all ${count(total, 'scope')}`}`
        : `it held for ${formatInteger(attempt.scopesPassed)} of ${count(total, 'scope')}, and failed none, before the budget ran out`;
  }

  private async survey(
    { subjects }: TriedDesign,
    search: number,
    scopes: readonly LiveScope[],
    until: number,
  ) {
    const { opened, survey: today } = at(this.searches, search);
    const survey = new Survey(opened.prober, at(subjects, search), scopes, STANDARDS.fix);
    await survey.plan(until, today.takesGenericPlan);
    return survey;
  }
}

/** The least work wins, and the simpler change wins a tie. */
export function chooseCheapest(attempts: readonly TriedDesign[]): TriedDesign {
  const least = Math.min(...attempts.map(({ work }) => work));
  const tied = attempts.filter(({ work }) => work <= WORK_TIE_FACTOR * least).sort((a, b) => a.work - b.work);
  return minBy(tied, ({ candidate }) => Number(classifyChanges(candidate).includes('statement')));
}

/** The panel has the scope that does worst today, and some of every size among those on the index. */
function choosePanel({ scopes, failing }: Survey): LiveScope[] {
  const worst = minBy(failing, ({ tally }) => tally.summarise().recall ?? 1).scope;
  const bySize = scopes
    .filter((each) => !isExact(each) && !each.tally.isEmpty)
    .map(({ scope }) => scope)
    .sort((a, b) => b.rows - a.rows);
  const [largest = worst, smallest = largest] = [bySize[0], bySize.at(-1)];
  const spread = range(PANEL_SIZES).map((step) => {
    const rows = largest.rows * (smallest.rows / largest.rows) ** (step / (PANEL_SIZES - 1));
    return minBy([worst, ...bySize], (each) => Math.abs(Math.log(each.rows / rows)));
  });
  return unique([worst, ...spread]);
}

function nearestInSize(members: readonly PanelScope[], { rows }: LiveScope): PanelScope {
  return minBy(members, ({ scope }) => Math.abs(Math.log(scope.rows / rows)));
}

/** Orders scopes by turns from the largest and the smallest, since a fix fails first at one end or the other. */
function fromBothEnds(scopes: readonly LiveScope[]): LiveScope[] {
  const bySize = scopes.toSorted((a, b) => b.rows - a.rows);
  return bySize.map((_, index) => at(bySize, index % 2 === 0 ? index / 2 : bySize.length - (index + 1) / 2));
}

function recordScores(attempt: TriedDesign, { tally }: SurveyedScope): void {
  const { recall, fill } = tally.summarise();
  attempt.recall = Math.min(attempt.recall, recall ?? 1);
  attempt.fill = Math.min(attempt.fill, fill ?? 1);
}

function reject(attempt: TriedDesign, { subject: { query } }: Survey, { scope, tally }: SurveyedScope): void {
  const { recall, fill } = tally.summarise();
  const where = query.scopes[0] ? `for ${describeScope(query, scope.scope)}, ` : '';
  attempt.verdict = 'fail';
  attempt.reason = `${where}recall was ${formatScore(recall ?? 0)} and fill ${formatScore(fill ?? 0)}`;
}
