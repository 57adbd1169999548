import { Command } from 'commander';
import { asJson } from '../../core/index.js';
import { masked } from '../../postgres/index.js';
import { renderReplayMarkdown, renderReplayText } from '../../report/index.js';
import { replay, type ReplayOptions } from '../replay.js';
import { runCliCommand } from './action.js';
import { EXIT } from './exit-code.js';
import { DEFAULT_EFFORT, digits, withSharedOptions, type SharedOptions } from './options.js';

type Own = Pick<ReplayOptions, 'candidates' | 'query' | 'corpus' | 'slice' | 'probe' | 'forced'>;

export function replayCommand(signal: AbortSignal): Command {
  const command = withSharedOptions(new Command('replay'), DEFAULT_EFFORT);
  // It makes one build.
  for (const option of command.options) option.hideHelp(['builds', 'jobs'].includes(option.name()));
  return command
    .description('run one probe on a fresh build, and print its SQL and its plan')
    .argument('[candidate]', "a candidate's name (default: baseline)")
    .option('--candidates <dir>', 'the folder of candidate files (default: candidates/ beside the config)')
    .option('--query <name>', 'the statement (default: the first)')
    .option('--corpus <name>', 'the corpus (default: the first)')
    .option('--slice <name>', 'the slice, as the report names it (default: the first)')
    .option('--probe <n>', 'its number in the slice (default: 1)', digits)
    .option('--forced', 'run it with the vector index forced')
    .action((candidate: string | undefined, options: SharedOptions & Own) => {
      const { format, candidates, query, corpus, slice, probe, forced } = options;
      return runCliCommand(options, signal, {
        work: (shared) =>
          masked(replay)({ ...shared, candidate, candidates, query, corpus, slice, probe, forced }),
        render: (result, text) => {
          if (format === 'json') return asJson(result);
          return format === 'text' ? renderReplayText(result, text) : renderReplayMarkdown(result);
        },
        finish: () => EXIT.fine,
      });
    });
}
