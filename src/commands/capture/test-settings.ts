// Tests often turn the index off, or widen its scan, so that their results are exact. Production has no such setting,
// and measuring under it would pass a search that starves.
import { escapeRegExp, unique } from '../../core/index.js';
import type { Recording } from '../../postgres/index.js';
import {
  findProjectSearches,
  isSqlOrSourceFile,
  isTestFile,
  listProjectFiles,
  readMatchingFiles,
} from '../../project/index.js';
import { AFFECTS_SEARCH } from '../observed/session.js';
import type { CaptureFinding } from './findings.js';
import type { CaptureProject } from './project.js';

/** Matches the settings of a test environment, such as config/test.exs. */
const TEST_CONFIG = /(?:^|[/._-])test(?:ing)?[/._-]/i;

/** Takes out the settings that the tests name and the application's code does not. */
export async function withoutTestSettings(
  { root, folder }: CaptureProject,
  recording: Recording,
): Promise<{ recording: Recording; findings: CaptureFinding[] }> {
  const { contents, objects } = recording;
  const storedName = ({ kind, sql }: (typeof objects)[number]) =>
    kind.endsWith('setting') ? /\bSET "?([\w.]+)/.exec(sql)?.[1] : undefined;
  const names = unique([
    ...contents.searches.flatMap(({ samples }) => Object.keys(samples[0]?.settings ?? {})),
    ...objects.flatMap((object) => storedName(object) ?? []),
  ]).filter((name) => AFFECTS_SEARCH.test(name) && name !== 'search_path');
  if (names.length === 0) return { recording, findings: [] };

  const files = await listProjectFiles(root, {
    skipped: [`/${folder}/`],
    includesTests: true,
    isWanted: isSqlOrSourceFile,
  });
  const isTest = (file: string) => isTestFile(file) || TEST_CONFIG.test(file);
  // Code may put a name together, as in `hnsw.${name}`, so only its last part is looked for.
  const lastPart = (name: string) => name.slice(name.lastIndexOf('.') + 1);
  const sources = await readMatchingFiles(
    root,
    files,
    new RegExp(names.map(lastPart).map(escapeRegExp).join('|'), 'i'),
  );
  const dropped = names.flatMap((name) => {
    const naming = sources.filter(({ text }) => text.toLowerCase().includes(lastPart(name)));
    return naming[0] && naming.every(({ file }) => isTest(file)) ? { name, file: naming[0].file } : [];
  });
  // If no other code searches, the test is all the application that there is.
  const hasApplication = async () =>
    (
      await findProjectSearches(
        root,
        files.filter((file) => !isTest(file)),
        [],
      )
    ).searches.length > 0;
  if (dropped.length === 0 || !(await hasApplication())) return { recording, findings: [] };

  const isKept = (name: string | undefined) => !dropped.some((each) => each.name === name);
  const searches = contents.searches.map((search) => ({
    ...search,
    samples: search.samples.map((call) => ({
      ...call,
      settings: Object.fromEntries(Object.entries(call.settings).filter(([name]) => isKept(name))),
    })),
  }));
  return {
    recording: {
      ...recording,
      contents: { ...contents, searches },
      objects: objects.filter((object) => isKept(storedName(object))),
    },
    findings: dropped.map(({ name, file }) => ({
      rule: 'setting-left-out',
      severity: 'warning',
      message: `Only the tests name ${name}, so it is left out.`,
      help: "if production has it too, add it under the query's settings",
      file,
    })),
  };
}
