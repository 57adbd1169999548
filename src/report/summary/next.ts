// The command that a user runs after each kind of result.
import {
  BASELINE,
  configFlag,
  needsMigration,
  shellFlags,
  unique,
  type AuditReport,
  type CheckReport,
  type GenerateReport,
  type LintReport,
  type Report,
} from '../../core/index.js';
import { doc, type DocumentContent } from '../document.js';
import { canBeGenerated } from '../figures.js';
import type { Room } from '../screen.js';

/** How the command was run, as far as the next command has to repeat that. A report does not record it. */
export interface Invocation {
  /** The config's path. Default: `advisor.yaml`. */
  readonly config?: string;
  /** Where the report is, if `advisor generate` would not find it by itself. */
  readonly report?: string;
  /** False after `--no-migration`. */
  readonly migration?: boolean;
  /** The arguments that run the same command again, quoted for a shell. */
  readonly again?: readonly string[];
}

export interface NextStep {
  /** What the command is for, to follow "Next, ". */
  readonly purpose: string;
  readonly command: string;
}

/** Ends a summary. `details` names what `--verbose` adds, if it adds anything. */
export function ending(step: NextStep | undefined, room: Room, details?: string | false): DocumentContent {
  return doc.group(
    step && [doc.paragraph(`Next, ${step.purpose}:`, { style: 'bold' }), doc.code('sh', step.command)],
    !room.isVerbose && details ? doc.hint(`--verbose shows ${details}.`) : undefined,
  );
}

export function advisorCommand(words: readonly string[], { config = 'advisor.yaml' }: Invocation): string {
  return ['advisor', ...words].join(' ') + configFlag(config);
}

export function afterEvaluation(report: Report, given: Invocation): NextStep {
  const invocation = { ...given, config: given.config ?? report.provenance.config };
  const { candidate, changes } = report.recommendation;
  const sameChoice = invocation.migration === false ? ['--no-migration'] : [];
  const step = (purpose: string, ...words: string[]) => ({
    purpose,
    command: advisorCommand(words, invocation),
  });
  if (canBeGenerated(report)) {
    const purpose =
      sameChoice.length > 0
        ? "print the application's changes"
        : changes.includes('per-scope-index')
          ? 'write the migration (if it asks for tenants, add --url URL or --as psql)'
          : changes.some(needsMigration)
            ? 'write the migration'
            : 'write the change for production';
    const { command } = step(purpose, 'generate', ...sameChoice);
    return { purpose, command: [command, ...shellFlags({ report: invocation.report })].join(' ') };
  }
  if (candidate === BASELINE) return step('check each pull request', 'check', '--base', 'origin/main');
  if (candidate !== null) return step('apply it to the schema by hand, and measure that', 'evaluate');
  return report.kind === 'evaluate'
    ? step('search for a fix', 'suggest', ...sameChoice)
    : sameChoice.length > 0
      ? step('search among fixes that need a migration too', 'suggest')
      : step('write a fix of your own in candidates/, and measure it', 'evaluate');
}

export function afterLint({ findings }: LintReport, invocation: Invocation): NextStep {
  const purpose = 'measure whether enough rows come back';
  return findings.some(({ severity }) => severity === 'error')
    ? { purpose: `mend each error, and ${purpose}`, command: advisorCommand(['evaluate'], invocation) }
    : { purpose, command: advisorCommand(['evaluate'], invocation) };
}

export function afterCheck({ outcome, command }: CheckReport, invocation: Invocation): NextStep {
  return outcome === 'fail'
    ? { purpose: 'mend each error (advisor suggest searches for a fix), and check again', command }
    : auditProduction('once this is deployed', invocation);
}

export function afterGenerate(
  { outcome, later, application }: GenerateReport,
  invocation: Invocation,
): NextStep {
  if (outcome === 'failed') {
    return { purpose: 'search for another fix', command: advisorCommand(['suggest'], invocation) };
  }
  if (outcome === 'dry-run') {
    return {
      purpose: 'write it',
      command: advisorCommand(['generate', ...(invocation.again ?? [])], invocation),
    };
  }
  if (later) return { purpose: 'once all of that is live, drop the old index', command: later.command };
  const hasChange = outcome === 'written' || application.length > 0;
  return auditProduction(hasChange ? 'once this is deployed' : 'at any time', invocation);
}

function auditProduction(when: string, invocation: Invocation): NextStep {
  return {
    purpose: `${when}, measure production, which is only read`,
    command: advisorCommand(['audit', '--url', '"$ADVISOR_AUDIT_URL"'], invocation),
  };
}

export function afterAudit(report: AuditReport, { again = [], report: folder }: Invocation): NextStep {
  const { recommendation, statements, scopes, outcome, timings } = report;
  const { stored, settings, fallback, changes, index } = recommendation;
  const audit = (purpose: string, ...flags: string[]) => ({
    purpose,
    command: ['advisor audit', ...unique([...again, ...flags])].join(' '),
  });
  if (statements.length === 0) return audit('give it a log of the server', '--log postgresql.log');
  if (stored.length > 0) {
    const command = ['advisor generate', ...shellFlags({ report: folder })].join(' ');
    return { purpose: 'to store the settings with a migration instead', command };
  }
  if (changes.length > 0) {
    // pg_stat_statements cannot tell a statement's calls before a change from those after it.
    const sets = Object.entries(settings).flatMap(([name, value]) => shellFlags({ set: `${name}=${value}` }));
    return audit(
      'once the application has the fix, audit with the same settings',
      ...sets,
      ...(fallback ? ['--fallback'] : []),
    );
  }
  if (index) return { purpose: 'search for a new index', command: index.command ?? 'advisor suggest' };
  if (statements.some(({ problem }) => problem)) return audit('follow the help above, and audit again');
  if (scopes.some(({ verdict }) => verdict === 'unproven')) {
    return audit('give it more time', `--budget ${Math.ceil((4 * timings.budgetMs) / 60_000)}m`);
  }
  if (outcome !== 'healthy') return audit('deal with what is listed above, and audit again');
  return audit('after a deploy, see whether anything is worse', ...shellFlags({ baseline: folder }));
}
