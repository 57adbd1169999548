// The details of `advisor check`. The long form is the comment on a pull request, which has its own heading.
import { posix } from 'node:path';
import {
  count,
  formatInteger,
  formatPosition,
  formatScore,
  list,
  unique,
  type AdvisorError,
  type CheckReport,
  type Finding,
  type Position,
  type SliceChange,
  type SliceFigures,
} from '../../core/index.js';
import {
  doc,
  findingAdvice,
  type DocumentBlock,
  type DocumentContent,
  type DocumentForm,
  type ReportDocument,
} from '../document.js';
import { planKinds, SCORES_KEY, SLICE_KEY, WORK_KEY } from '../figures.js';
import { MAX_COMMENT_LENGTH, printMarkdown } from '../markdown.js';
import { truncate } from '../shorten.js';
import { mergeCaveats } from '../summary/caveats.js';
import { fixSql } from '../summary/parts.js';

/** A check that could not measure. It is published too, so that the verdict on an earlier push does not stay in view. */
export interface FailedCheck {
  readonly outcome: 'error';
  readonly config: string;
  readonly error: Pick<AdvisorError, 'message' | 'help' | 'position' | 'excerpt'>;
}

export type AnyCheck = CheckReport | FailedCheck;

/** The most that a description may show. */
interface SizeLimits {
  /** Entries in each list or table. */
  readonly items: number;
  /** Slices whose plans are shown. */
  readonly plans: number;
  /** Characters in each piece of text. */
  readonly text: number;
}

const NO_LIMITS: SizeLimits = { items: Infinity, plans: Infinity, text: Infinity };

/** These are tried in order until the comment fits. The last always fits, however much escaping adds. */
const COMMENT_LIMITS: readonly SizeLimits[] = [
  NO_LIMITS,
  { items: 200, plans: 6, text: 4000 },
  { items: 40, plans: 2, text: 2000 },
  { items: 10, plans: 0, text: 600 },
  { items: 4, plans: 0, text: 300 },
];

const TABLE_KEY = `Means before this change, then with it. ${SLICE_KEY} ${SCORES_KEY} on index: the fill if Postgres moves to the vector index, where it is close to doing so. ${WORK_KEY}`;

/** Prints the long form as Markdown, shortened until it fits in a pull request's comment. */
export function renderCheckComment(check: AnyCheck): string {
  let comment = '';
  for (const limits of COMMENT_LIMITS) {
    comment = printMarkdown(
      check.outcome === 'error'
        ? describeFailedCheck(check, limits)
        : describeCheckReport(check, { isLong: true }, limits),
    );
    if (comment.length <= MAX_COMMENT_LENGTH) break;
  }
  return comment;
}

export function describeCheckReport(
  report: CheckReport,
  form: DocumentForm,
  limits = NO_LIMITS,
): ReportDocument {
  const { isLong } = form;
  const { findings, statements = [], slices, caveats, command, outcome } = report;
  const clip = (text: string) => truncate(text, limits.text);
  const listFindings = (some: Finding[]) => describeFindings(some, report, form, limits);
  const added = findings.filter((each) => !each.existing);
  const existing = findings.filter((each) => each.existing);
  const existingBlocks = limitItems(existing, 'fault', limits, listFindings);
  const worstFirst = slices.toSorted((a, b) => severityRank(b) - severityRank(a));
  const plans = worstFirst.slice(0, limits.plans).map((slice) => clip(slicePlans(slice)));

  const names = [...report.queries, ...report.corpora.map(({ name }) => name)];
  const table = limitItems(slices.length > limits.items ? worstFirst : slices, 'slice', limits, (shown) => [
    describeSlices(shown, form, limits),
    doc.paragraph(clip(describeScopesSearched(report)), { style: 'dim', isSmall: true }),
  ]);

  // The most important section goes next to the verdict, which is first in Markdown and last in the terminal.
  const sections: DocumentContent[] = [
    limitItems(added, 'finding', limits, listFindings),
    limitItems([...statements], 'statement', limits, (shown) =>
      shown.map(({ query, base, head }) =>
        doc.group(
          doc.paragraph(`What the application sends as ${clip(query)}:`),
          doc.code('sql', `-- In the base\n${clip(base)}\n-- With this change\n${clip(head)}`),
        ),
      ),
    ),
    isLong &&
      limitItems(mergeCaveats(caveats, names), 'caveat', limits, (shown) => doc.caveats(shown.map(clip))),
    isLong ? doc.details('The figures before and after', table) : table,
    isLong
      ? doc.details(`${count(existing.length, 'fault')} that the base has too`, existingBlocks)
      : existingBlocks,
  ];
  const rerun = [doc.paragraph('To run this again:'), doc.code('sh', clip(command))];
  return {
    conclusion: doc.group(checkHeading(report), doc.paragraph(clip(describeBase(report)))),
    body: [
      isLong ? sections : sections.toReversed(),
      isLong && doc.details('Plans', doc.code('text', plans.filter(Boolean).join('\n\n'))),
      isLong && outcome !== 'unchanged' && rerun,
    ],
  };
}

export function checkHeadline(check: AnyCheck): string {
  if (check.outcome === 'error') return 'Could not measure';
  if (check.outcome === 'unchanged') return 'Passed: no input has changed';
  const { findings, base, outcome } = check;
  const tally = (matches: (finding: Finding) => unknown, noun: string) => {
    const { length } = findings.filter(matches);
    return length > 0 && count(length, noun);
  };
  const parts = [
    tally(({ severity }) => severity === 'error', base.compared ? 'new error' : 'error'),
    outcome === 'pass' && (base.compared ? 'no regression' : 'no error'),
    tally(({ severity }) => severity === 'warning', 'warning'),
    tally(({ existing }) => existing, 'existing fault'),
  ];
  return `${outcome === 'pass' ? 'Passed' : 'Failed'}: ${parts.filter(Boolean).join(', ')}`;
}

/** A file's path from the top of the repository, as GitHub needs it. A missing or outside file is reported at the config. */
export function repositoryPath({ config }: AnyCheck, file: string | undefined): string {
  const path = posix.join(posix.dirname(config), file ?? posix.basename(config));
  return path.startsWith('../') ? config : path;
}

/** A position with its path from the top of the repository, as in `db/recall.sql:4:1`. */
export function repositoryPosition(check: AnyCheck, position: Partial<Position>): string {
  return formatPosition({ ...position, file: repositoryPath(check, position.file) });
}

/** Why a check could not measure, as plain text. */
export function failureLines(check: FailedCheck): string {
  const { message, position, excerpt } = check.error;
  const place = position && repositoryPosition(check, position);
  return [place, message, excerpt?.trim() && `    ${excerpt.trim()}`].filter(Boolean).join('\n');
}

export function findingAsPlainText(report: CheckReport, finding: Finding): string {
  return `${messageWithQuery(report, finding)}${finding.existing ? ' The base has this too.' : ''}\n${findingAdvice(finding)}`;
}

function describeFailedCheck(check: FailedCheck, limits: SizeLimits): ReportDocument {
  return {
    conclusion: checkHeading(check),
    body: [
      doc.code('text', truncate(failureLines(check), limits.text)),
      doc.paragraph(`Help: ${truncate(check.error.help, limits.text)}`),
    ],
  };
}

/** A comment stands among others on a pull request, so its heading names the tool. */
function checkHeading(check: AnyCheck): DocumentBlock {
  return doc.heading(2, `advisor check: ${checkHeadline(check).replace(':', ',').toLowerCase()}`);
}

export function describeBase({ base: { ref, commit, compared } }: CheckReport): string {
  const name = commit.slice(0, 12) + (commit.startsWith(ref) ? '' : `, the merge base with ${ref}`);
  return compared ? `Compared with ${name}.` : `Judged alone, and not against ${name}.`;
}

function describeScopesSearched({ corpora, queries }: CheckReport): string {
  const searched = corpora
    .filter(({ scopes }) => scopes > 1)
    .map(
      (each) =>
        `${formatInteger(each.scopesProbed)} of the ${formatInteger(each.scopes)} scopes of ${each.name}${queries.length > 1 ? ` for ${each.query}` : ''}`,
    );
  return searched.length > 0 ? `Searched ${list(searched)}.` : '';
}

function describeFindings(
  findings: readonly Finding[],
  report: CheckReport,
  { isLong }: DocumentForm,
  limits: SizeLimits,
): DocumentContent {
  return findings.map((finding) => {
    const { query, file, help, waived, existing } = finding;
    const label = [query, existing && 'in the base too'].filter(Boolean).join(', ');
    const inComment = {
      ...finding,
      file: file && truncate(repositoryPath(report, file), limits.text),
      message: truncate(messageWithQuery(report, finding), limits.text),
      help: truncate(help, limits.text),
      waived: waived && truncate(waived, limits.text),
    };
    // Truncated SQL would be useless, so a long fix is left out. A comment shows a fix that findings share only once.
    const fix = fixSql(finding);
    const isRepeat = isLong && findings.find((each) => fixSql(each) === fix) !== finding;
    return [
      doc.findings([isLong ? inComment : { ...finding, label }], { isExpanded: true }),
      !existing && !isRepeat && fix.length <= limits.text && doc.code('sql', fix),
    ];
  });
}

/** The finding's message, with the name of its query in front if the check has several. */
function messageWithQuery({ queries }: CheckReport, { query, message }: Finding): string {
  return query !== null && queries.length > 1 ? `(${query}) ${message}` : message;
}

/** The table of each slice's figures in the base and in the head. */
function describeSlices(
  slices: readonly SliceChange[],
  { isLong }: DocumentForm,
  limits: SizeLimits,
): DocumentBlock {
  const hasSeveralQueries = unique(slices.map(({ query }) => query)).length > 1;
  const rows = slices.map(({ query, corpus, name, standing, base, head }) => {
    const cell = (format: (figures: SliceFigures) => string) =>
      unique((base ? [base, head] : [head]).map(format)).join(isLong ? ' → ' : ' > ');
    return [
      truncate(`${hasSeveralQueries ? `${query}: ` : ''}${corpus}, ${name}`, limits.text),
      cell(({ fill }) => formatScore(fill)),
      cell(({ recall }) => formatScore(recall)),
      cell(({ fillIfFlipped }) => formatScore(fillIfFlipped)),
      cell(({ work }) => formatInteger(work)),
      cell(({ plans }) => (planKinds(plans).length > 1 ? 'mixed' : planKinds(plans).join())),
      standing === 'fell' ? 'fell' : standing === 'open' ? 'unsure' : '',
    ];
  });
  const header = ['slice', 'fill', 'recall', 'on index', 'work', 'plan', ''];
  return doc.group(
    doc.table({ header, rows, highlight: { column: header.length - 1, styles: { fell: 'red' } } }),
    doc.paragraph(TABLE_KEY, { style: 'dim', isSmall: true }),
  );
}

function slicePlans({ query, corpus, name, base, head }: SliceChange): string {
  const plans = Object.entries({ base, head }).flatMap(([side, figures]) =>
    (figures?.plans ?? []).map(
      ({ scope, text }) => `-- ${side}: ${query}, ${corpus}, ${name}${scope && `, for ${scope}`}\n${text}`,
    ),
  );
  return plans.join('\n\n');
}

function severityRank({ standing }: SliceChange): number {
  return standing === 'fell' ? 2 : Number(standing === 'open');
}

/** Describes as many items as the limits allow, and says how many are left out. */
function limitItems<T>(
  items: readonly T[],
  noun: string,
  limits: SizeLimits,
  describe: (shown: T[]) => DocumentContent,
): DocumentContent {
  const omitted = items.length - limits.items;
  return [
    items.length > 0 && describe(items.slice(0, limits.items)),
    omitted > 0 && doc.paragraph(`And ${count(omitted, `more ${noun}`)}, which the log has.`),
  ];
}
