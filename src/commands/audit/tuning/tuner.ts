// Searches among the fixes that need no index build, on the live indexes. Fixes are screened on a panel of a few scopes,
// and the cheapest is then tried on every scope.
import { at, count, meetsBar, PROPOSED_METHOD, scanBudget, WORK_TIE_FACTOR } from '../../../core/index.js';
import { totalRows, type LiveScope } from '../../../corpus/index.js';
import {
  catchProjectError,
  hasTrueFallback,
  readSubject,
  Survey,
  type Subject,
  type SurveyedScope,
} from '../../../measure/index.js';
import type { Query } from '../../../postgres/index.js';
import { classifyChanges, type Candidate } from '../../../project/index.js';
import {
  budgetCovering,
  isIterative,
  maxScanLevel,
  scanModesFor,
  type Design,
  type DesignInputs,
  type ScanMode,
} from '../../suggest/design.js';
import { toSearchTarget } from '../../suggest/diagnosis.js';
import { parseIfAllowed, propose } from '../../suggest/proposal.js';
import { throttled } from '../progress.js';
import type { AuditSite } from '../statements/open.js';
import { chooseCheapest, TriedFix, type SearchCost } from './fix.js';
import { Panel, type FailingSearch, type PanelScope } from './panel.js';

/** The widths of scan that are tried. They are closer together where a step costs most. */
const LEVELS = [0, 2, 4, 5, 6, 7, 8, 9];
/** A scan keeps about 200 bytes for each row that it visits, so no larger budget is tried on a live server. */
const MOST_SCAN_BUDGET = 200_000;
/** On the panel's few probes, recall must clear its bar by this much. */
const SCREENING_MARGIN = 0.02;
/** The exact search comes first, since its work bounds what is worth trying. */
const MODE_ORDER: readonly ScanMode[] = ['exact', 'fallback', 'relaxed', 'strict', 'one-pass'];
const AS_IS = { layout: { kind: 'as-is' }, graph: 'plain' } as const;
/** A prepared statement or a function keeps a cached plan on the index, unless it is made to plan again. */
const NO_INDEX_SCAN = {
  name: 'no-index-scan',
  parts: [
    { sql: 'SET LOCAL enable_indexscan = off' },
    { sql: 'SET LOCAL plan_cache_mode = force_custom_plan' },
  ],
};

export class Tuner {
  readonly fixes: TriedFix[] = [];
  readonly panel: Panel;
  private readonly inputs: DesignInputs;
  /** For each mode, the designs that have not been screened, with the narrowest scan first. */
  private readonly untried: readonly Design[][];
  private readonly exactCosts = new Map<LiveScope, SearchCost>();
  private readonly showScreening = throttled(() =>
    this.progress(`${count(this.fixes.length, 'fix', 'fixes')} tried so far`),
  );

  constructor(
    private readonly site: AuditSite,
    searches: readonly FailingSearch[],
    private readonly progress: (message: string) => void,
  ) {
    const { schema, project } = site;
    const targets = searches.map(({ opened: { subject, review }, survey }) => ({
      ...toSearchTarget(subject.query, [review], schema),
      needsLongerShortlist:
        subject.query.hasShortlist && survey.failing.some((each) => isShortOnceGrouped(each, subject.query)),
    }));
    const queries = searches.map(({ opened }) => opened.projectQuery);
    const rows = Math.max(...searches.map(({ opened }) => totalRows(opened.prober.search.census.scopes)));
    this.inputs = { project: { ...project, queries }, catalog: schema.catalog, targets, otherQueries: [] };
    this.untried = listDesigns(this.inputs, rows);
    this.panel = new Panel(searches);
  }

  /** Goes on until the cheapest fix has held for every scope, none is left, or the budget is spent to `until`. */
  async run(until: number): Promise<void> {
    const { pacer } = this.site;
    const halfway = () => (pacer.spent + until) / 2;
    this.progress('trying fixes on the live index');
    while (pacer.spent < until) {
      await this.screenModes(halfway());
      // An exact search is proven by its plans alone, so it is there to fall back on if the time runs out.
      const exact = this.standing().find(({ design, isVerified }) => design.mode === 'exact' && !isVerified);
      await exact?.verify(pacer, this.panel, halfway(), this.progress);
      const next = chooseCheapest(this.standing());
      if (next?.isVerified ?? this.untried.flat().length === 0) return;
      await next?.verify(pacer, this.panel, until, this.progress);
    }
  }

  private standing(mode?: ScanMode): TriedFix[] {
    return this.fixes.filter(
      ({ design, verdict }) => verdict !== 'fail' && design.mode === (mode ?? design.mode),
    );
  }

  /** Screens each mode that has no fix left standing, from its narrowest scan until one holds or costs too much. */
  private async screenModes(until: number): Promise<void> {
    const leastWork = (mode?: ScanMode) => Math.min(...this.standing(mode).map(({ cost }) => cost.work));
    for (const designs of this.untried.filter(([first]) => first && this.standing(first.mode).length === 0)) {
      while (designs.length > 0 && this.site.pacer.spent < until) {
        const design = designs.shift() as Design;
        const leastOfMode = leastWork(design.mode);
        // A rewrite that Postgres refuses is passed over.
        const fix = await this.screen(design).catch(catchProjectError);
        if (!(fix instanceof TriedFix)) continue;
        // A wider scan saves fallbacks, and so may cost less. In any other mode it only costs more.
        if (design.mode === 'fallback' && fix.cost.work <= leastOfMode) continue;
        if (fix.verdict !== 'fail' || design.mode === 'fallback') break;
        if (fix.cost.work > WORK_TIE_FACTOR * leastWork()) designs.length = 0;
      }
    }
  }

  /** Returns undefined if the design cannot be written for these statements, or a search under it timed out. */
  private async screen(design: Design): Promise<TriedFix | undefined> {
    const fix = await this.draft(design);
    if (!fix) return undefined;
    this.showScreening();
    const { bars } = this.site.project;
    const { members } = this.panel;
    const costs = new Map<LiveScope, SearchCost>();
    for (const member of members) {
      const survey = await fix.survey(member.search, [member.scope], 1);
      const probed = await survey.probeNext();
      if (!probed || survey.timeouts > 0) return undefined;
      costs.set(member.scope, await this.measureCost(survey, member, probed));
      fix.record(probed);
      if (
        meetsBar(fix.recall, Math.min(1, bars.recall + SCREENING_MARGIN)) &&
        meetsBar(fix.fill, bars.fill)
      ) {
        continue;
      }
      fix.reject(survey, probed);
      this.panel.putFirst(member.search, member.scope);
      break;
    }
    const mean = (figure: keyof SearchCost) =>
      this.panel.mean(({ scope }) => costs.get(scope)?.[figure] ?? 0);
    fix.cost = { work: mean('work'), meanMs: mean('meanMs') };
    fix.isCosted = costs.size === members.length;
    this.fixes.push(fix);
    return fix;
  }

  private async draft(design: Design): Promise<TriedFix | undefined> {
    const { pacer, schema } = this.site;
    const candidate = this.writeCandidate(design);
    if (!candidate || candidate.problem || this.fixes.some((fix) => fix.candidate.name === candidate.name)) {
      return undefined;
    }
    const target = { database: pacer.session, catalog: schema.catalog, candidate, files: [] };
    const subjects = new Map<FailingSearch, Subject>();
    for (const search of this.panel.searches) {
      const { query, census } = search.opened.prober.search;
      subjects.set(
        search,
        await pacer.inSnapshot(() => readSubject(target, query, at(census.scopes, 0).scope)),
      );
    }
    return new TriedFix(design, candidate, subjects);
  }

  private writeCandidate(design: Design): Candidate | undefined {
    const { targets, project } = this.inputs;
    // Written out, a function that runs as its owner would come under its caller's policies.
    const canRewrite = !targets.some(
      ({ query }) =>
        query.unfollowed ??
        (query.routines.some(({ runsAsOwner }) => runsAsOwner) && query.table.policies[0]),
    );
    // A statement that was only observed may come from an ORM, where a setting is easier to add than a rewrite.
    const isConfigured = this.panel.searches.every(({ opened }) => opened.found.configured);
    if (design.mode === 'exact' && !(canRewrite && isConfigured)) {
      return parseIfAllowed(NO_INDEX_SCAN, project);
    }
    const { candidate } = propose(design, this.inputs) ?? {};
    return candidate && (canRewrite || !classifyChanges(candidate).includes('statement'))
      ? candidate
      : undefined;
  }

  /** A fallback that is not run is charged what one exact search of the scope costs, each time that it would be. */
  private async measureCost(
    { subject, prober }: Survey,
    { scope }: PanelScope,
    { tally }: SurveyedScope,
  ): Promise<SearchCost> {
    const { searches, work, elapsedMs, fallbacks } = tally.cost;
    const isCharged = fallbacks > 0 && hasTrueFallback(subject);
    if (isCharged && subject.fallback && !this.exactCosts.has(scope)) {
      const probes = await prober.search.vectors.draw(scope, 'near', { done: 0, count: 1 });
      const second = {
        ...subject,
        statement: subject.fallback,
        fallback: undefined,
        hasExactFallback: false,
      };
      const cost = probes[0] && (await prober.probe(second, scope, undefined, probes)).cost;
      if (cost) this.exactCosts.set(scope, { work: cost.work, meanMs: cost.elapsedMs });
    }
    const exact = (isCharged && this.exactCosts.get(scope)) || { work: 0, meanMs: 0 };
    return {
      work: (work + fallbacks * exact.work) / Math.max(1, searches),
      meanMs: (elapsedMs + fallbacks * exact.meanMs) / Math.max(1, searches),
    };
  }
}

/** Lists the designs of each mode that production's pgvector has, for a table of `rows` rows. */
function listDesigns(inputs: DesignInputs, rows: number): Design[][] {
  const modes = scanModesFor(inputs, AS_IS);
  const mayRunOut = inputs.targets.some(({ settings }) => rows > scanBudget(PROPOSED_METHOD, settings));
  return MODE_ORDER.filter((mode) => mode === 'exact' || modes.includes(mode)).map((mode) => {
    const budget =
      mayRunOut && isIterative({ mode }) ? Math.min(MOST_SCAN_BUDGET, budgetCovering(rows)) : undefined;
    const levels = LEVELS.filter((level) => level <= maxScanLevel(inputs, { ...AS_IS, mode }));
    return levels.map((level) => ({ ...AS_IS, mode, level, budget }));
  });
}

/** Whether a scope's counts are those of the whole result and are short, so that its shortlist may be the cause. */
function isShortOnceGrouped({ tally }: SurveyedScope, { resultLimit }: Query): boolean {
  const { returnedRows, trueRows } = tally.summarise();
  return returnedRows !== null && trueRows !== null && trueRows <= resultLimit && returnedRows < trueRows;
}
