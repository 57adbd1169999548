// coverage-reduced: the pull request removes a statement or a corpus from the config, or has less of one measured.
import { isDeepStrictEqual } from 'node:util';
import type { FindingDraft } from '../../../measure/index.js';
import { positionOfKey, type CorpusConfig } from '../../../project/index.js';
import type { ProjectChangeRule } from '../base.js';

export const coverageReduced: ProjectChangeRule = (base, head) => {
  const finding = (path: readonly string[], cause: string, query: string | null = null): FindingDraft => ({
    rule: 'coverage-reduced',
    severity: 'warning',
    query,
    cause,
    message: `${cause}, so this check and later ones may miss problems that they would have found.`,
    help: 'make sure that the reviewer agrees',
    position: positionOfKey(head, path),
  });

  const forQueries = base.queries.flatMap(({ name, prepared, role, bypassRls }) => {
    const now = head.queries.find((each) => each.name === name);
    if (!now) {
      return finding(
        ['queries'],
        `The statement ${name} is ${head.config.capture ? 'no longer captured, or is ' : ''}taken out of the config`,
        name,
      );
    }
    if (role !== undefined && !bypassRls && now.bypassRls) {
      return finding(['queries', name, 'bypassRls'], `${name} now bypasses row-level security`, name);
    }
    return prepared && !now.prepared
      ? finding(['queries', name, 'prepared'], `${name} is no longer measured under its generic plan`, name)
      : [];
  });
  const kept = Object.values(head.config.corpora);
  const forCorpora = Object.entries(base.config.corpora)
    .filter(([, before]) => !kept.some((after) => isAtLeast(after, before)))
    .map(([name]) =>
      finding(
        ['corpora', name],
        `The set of test rows named ${name} is ${name in head.config.corpora ? 'made smaller or replaced' : 'taken out'}`,
      ),
    );
  const { capture } = base.config;
  const forCapture =
    capture === undefined || capture === head.config.capture
      ? []
      : [
          finding(
            ['capture'],
            `The command under capture is ${head.config.capture ? 'replaced' : 'taken out'}`,
          ),
        ];
  return [...forQueries, ...forCorpora, ...forCapture];
};

/** Whether a corpus has the same options as before, except that any number may have grown. */
function isAtLeast(after: CorpusConfig, before: CorpusConfig): boolean {
  return Object.entries(before).every(([key, value]) => {
    const now = (after as Record<string, unknown>)[key];
    return typeof value === 'number' ? Number(now) >= value : isDeepStrictEqual(now, value);
  });
}
