// The HTML page of a report, an audit or a diff: its sections in order, and the shell and stylesheet around them.
import type { AuditReport, StoredReport, SuggestReport } from '../../core/index.js';
import { auditHeadline } from '../audit/summary.js';
import { describeComparedRuns, DIFF_KEY, diffHeadline, diffTables } from '../describe/diff.js';
import { rankingWarnings } from '../describe/suggest.js';
import type { DiffReport } from '../diff.js';
import { recommendationHeadline } from '../figures.js';
import { auditSections } from './audit.js';
import { decisionSection } from './decision.js';
import { evidenceSection, findingsSection, proofsSection } from './evidence.js';
import { bullets, html, Markup, note, section, table, type HtmlContent } from './markup.js';
import { buildsSection, heatMapSection, scopeSizesSection } from './scores.js';
import { noSizeSweepSection, searchSection, sizeSweepSection } from './size-sweep.js';
import { starvationSection } from './starvation.js';
import { tradeOffSection } from './trade-off.js';

export function renderHtml(report: StoredReport): string {
  const suggestion = report.kind === 'suggest' ? (report as SuggestReport) : undefined;
  return page(
    `${recommendationHeadline(report)} · advisor`,
    decisionSection(report, suggestion ? rankingWarnings(suggestion) : []),
    starvationSection(report),
    tradeOffSection(report),
    heatMapSection(report),
    buildsSection(report),
    scopeSizesSection(report),
    suggestion ? [sizeSweepSection(suggestion), searchSection(suggestion)] : noSizeSweepSection(),
    proofsSection(report),
    findingsSection(report),
    section('limits', 'What this run cannot show', bullets(report.limits)),
    evidenceSection(report),
  );
}

export function renderAuditHtml(report: AuditReport): string {
  return page(`${auditHeadline(report)} · advisor`, auditSections(report));
}

export function renderDiffHtml(diff: DiffReport): string {
  return page(
    `${diffHeadline(diff)} · advisor`,
    note(describeComparedRuns(diff)),
    html`<h1>${diffHeadline(diff)}</h1>`,
    bullets(diff.differences),
    note(DIFF_KEY),
    diffTables(diff, { isLong: true }).map(({ title, header, rows }, index) =>
      section(`candidate-${index + 1}`, title, table({ header, rows })),
    ),
  );
}

/** The page has no script and loads nothing. This Content-Security-Policy makes the browser enforce that. */
const POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

function page(title: string, ...body: readonly HtmlContent[]): string {
  const { source } = html`<!doctype html>
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta http-equiv="Content-Security-Policy" content="${POLICY}" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <link rel="icon" href="data:," />
        <title>${title}</title>
        ${new Markup(`<style>${STYLE}</style>`)}
      </head>
      <body>
        <main>${body}</main>
      </body>
    </html>`;
  return `${source}\n`;
}

/** Good is blue and bad is orange, which colour-blind readers can tell apart. A shape or a word repeats each colour, for print. */
const STYLE = `
:root {
  color-scheme: light dark;
  --page: #fff; --panel: #f4f6f8; --ink: #1b2229; --soft: #55606b; --faint: #aab3bc; --line: #d9dee3;
  --good: #0b62a8; --bad: #b4400a; --doubt: #8a6100; --good-tint: #dcebf8; --bad-tint: #f08a4b;
}
@media screen and (prefers-color-scheme: dark) {
  :root {
    --page: #14181d; --panel: #1e242b; --ink: #e7ebef; --soft: #a3aeb9; --faint: #5a6570; --line: #323a43;
    --good: #6cb8f5; --bad: #ff9a5c; --doubt: #e8c45a; --good-tint: #1b344b; --bad-tint: #9c4413;
  }
}
* { box-sizing: border-box; print-color-adjust: exact; }
body { margin: 0; background: var(--page); color: var(--ink); font: 16px/1.5 system-ui, sans-serif; text-size-adjust: none; }
main { max-width: 60rem; margin: auto; padding: 1.5rem 1rem 4rem; overflow-wrap: anywhere; }
h1 { margin: .1em 0 .4em; font-size: clamp(1.5rem, 5vw, 2.2rem); line-height: 1.2; }
h2 { margin: 2.6rem 0 .5rem; padding-top: 1rem; border-top: 1px solid var(--line); font-size: 1.3rem; }
h3 { margin: 1.5rem 0 .4rem; font-size: 1rem; }
p, ul { max-width: 48rem; margin: .6rem 0; }
ul { padding-left: 1.2rem; }
li + li { margin-top: .35rem; }
.lead { font-size: 1.15rem; }
.note, small { color: var(--soft); font-size: .85rem; font-weight: 400; }
.good { color: var(--good); } .bad { color: var(--bad); } .doubt { color: var(--doubt); } .soft { color: var(--soft); }
.mark { white-space: nowrap; font-weight: 600; }
.key > span { display: inline-block; margin-right: 1.1em; }
code { font: .85rem/1.5 ui-monospace, SFMono-Regular, Menlo, Consolas, monospace; }
pre { margin: .6rem 0; line-height: 1.3; padding: .8rem 1rem; border-radius: 6px; background: var(--panel); white-space: pre-wrap; }
aside { margin: 1rem 0; padding: .1rem 1rem; border-left: 4px solid var(--doubt); background: var(--panel); }
aside h3 { margin-top: .7rem; }
details { margin: .4rem 0; }
details > :not(summary) { margin-left: 1rem; }
dl { display: grid; grid-template-columns: fit-content(45%) 1fr; font-size: .9rem; }
dt, dd { margin: 0; padding: .35rem 1.2rem .35rem 0; border-top: 1px solid var(--line); }
dt { font-weight: 600; }
summary { padding: .25rem 0; cursor: pointer; }

.scroll { overflow-x: auto; margin: .8rem 0; }
@media screen {
  /* A shadow at the edge, for as long as there is more to scroll to. */
  .scroll {
    background: linear-gradient(var(--page) 0 0) right / 14px 100% no-repeat local,
      linear-gradient(to left, var(--faint), transparent) right / 12px 100% no-repeat scroll;
  }
}
table { border-collapse: collapse; font-size: .9rem; font-variant-numeric: tabular-nums; }
th, td { padding: .35rem .9rem .35rem 0; border-bottom: 1px solid var(--line); text-align: left; vertical-align: top; }
thead th { color: var(--soft); font-weight: 600; vertical-align: bottom; }
th.word, th.figure { overflow-wrap: normal; }
td.word, td.figure { white-space: nowrap; }
.figure { text-align: right; }
.prose { min-width: 11rem; }

.decision { width: 100%; max-width: 48rem; margin: 1rem 0; font-size: 1rem; }
.decision th, .decision td { vertical-align: middle; }
.decision tbody th { font-weight: 500; }
.decision small { display: block; }
.decision td, .decision thead th + th { width: 24%; padding: .35rem .8rem; text-align: right; }
.decision td { font-size: 1.25rem; font-weight: 600; white-space: nowrap; }
.decision .after { background: var(--panel); }

.audit h1 { font-size: clamp(1.3rem, 4vw, 1.8rem); }
.scopes .prose:nth-child(6), #candidates .prose:nth-child(2) { min-width: 0; white-space: nowrap; }

.proof { width: 100%; table-layout: fixed; }
.proof th:last-child { width: 24%; }

.heat { border-collapse: separate; border-spacing: 2px; }
.heat th, .heat td { border: 0; }
.heat thead th + th { padding: .2rem; width: 6rem; text-align: center; overflow-wrap: break-word; }
.heat tbody th { padding: .3rem .6rem .3rem 0; font-weight: 400; vertical-align: middle; overflow-wrap: break-word; }
.heat tbody th[colspan] { padding-top: .7rem; font-weight: 600; }
.heat td { padding: .3rem .15rem; border-radius: 3px; text-align: center; vertical-align: middle; white-space: nowrap; }
.heat td small { display: block; color: inherit; font-size: .8em; }
.heat td .mark { color: inherit; }
.heat .met { background: var(--good-tint); }
.heat .missed { background: color-mix(in srgb, var(--bad-tint) var(--depth), var(--page)); font-weight: 600; }

figure { margin: .8rem 0; }
figure svg { width: 100%; height: auto; overflow: visible; }
figcaption { font-size: .9rem; font-weight: 600; }
.panels { display: grid; grid-template-columns: repeat(auto-fill, minmax(17.5rem, 1fr)); gap: 0 1.5rem; align-items: end; }
.panels.pair { grid-template-columns: repeat(auto-fit, minmax(17.5rem, 26rem)); }
.narrow { display: none; }
@media screen and (max-width: 40rem) {
  .wide { display: none; } .narrow { display: block; max-width: 26rem; }
  dl { display: block; } dt { padding-bottom: 0; } dd { padding-top: 0; border: 0; }
  pre { padding: .6rem; } pre code { font-size: .75rem; }
  .decision { font-size: .9rem; }
  .decision td, .decision thead th + th { padding: .35rem .4rem; }
  .decision td { font-size: 1.05rem; }
  .scopes table { font-size: .72rem; }
  .scopes th, .scopes td { padding-right: .4rem; }
  .scopes td:last-child { white-space: nowrap; }
  .heat { font-size: .75rem; }
  .heat thead th + th { width: auto; }
  .heat thead th + th > span { writing-mode: vertical-rl; rotate: 180deg; max-height: 11rem; text-align: left; }
  .heat td .mark { display: block; }
  details > :not(summary) { margin-left: 0; }
}
@media print {
  html { font-size: 13px; }
  body { font-size: 1rem; }
  main { max-width: none; padding: 0; }
  h2, h3, summary { break-after: avoid; }
  section, figure, tr { break-inside: avoid; }
  .panels { grid-template-columns: repeat(3, 1fr); }
  .scroll { overflow: visible; }
  td.word, td.figure { white-space: normal; overflow-wrap: break-word; }
  .prose { min-width: 0; }
}
`;
