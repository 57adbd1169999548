import { basename } from 'node:path';
import type { CheckReport, Profile } from '../../core/index.js';
import { checkWaivers } from '../../measure/index.js';
import {
  BUILDS_BY_PROFILE,
  checkCoverage,
  loadCorpora,
  loadWithoutCorpora,
  parseProfile,
  withProfile,
  withUncovered,
} from '../../project/index.js';
import { resolveEffort, type RunOptions } from '../run.js';
import { assembleCheck, commandFor } from './assemble.js';
import { readBase } from './base.js';
import { withPullRequest } from './change.js';
import { withCheckout } from './checkout.js';
import { compareWithBase } from './compare.js';
import { findMergeBase } from './merge-base.js';
import { findUnchangedInputs } from './unchanged.js';

export interface CheckOptions extends RunOptions {
  /** A git ref. The working tree is compared with the commit at which it and HEAD parted. */
  readonly base: string;
  readonly profile?: Profile;
  /** Fresh builds of each corpus to start with. More follow where a difference is within the noise. Default: by the profile. */
  readonly builds?: number;
  readonly jobs?: number;
  readonly seed?: number;
}

/**
 * Compares the working tree with a git ref, and fails on what is new. It changes no file.
 *
 * @throws AdvisorError when it cannot tell.
 */
export async function check(options: CheckOptions): Promise<CheckReport> {
  const started = performance.now();
  const { config: file = 'advisor.yaml', onProgress: progress = () => undefined } = options;
  const profile = parseProfile(options.profile);
  const effort = resolveEffort(options, { builds: BUILDS_BY_PROFILE[profile], seed: 1 });
  const head = await loadWithoutCorpora(file);
  checkWaivers(head);
  const uncovered = await checkCoverage(head);
  const mergeBase = await findMergeBase(head.root, options.base);
  const config = mergeBase.prefix + basename(file);
  const occasion = { mergeBase, config, command: commandFor(mergeBase, config, options), head, started };

  const known = await findUnchangedInputs(head, mergeBase);
  if (known.sameInputs && known.sameCorpora && known.sameSurroundings) {
    return withUncovered(assembleCheck(occasion), uncovered);
  }

  progress('reading the base');
  const report = await withCheckout(
    mergeBase,
    async (checkout) => {
      const base = await readBase(checkout, config, head, known);
      if (base.affected.length + base.callouts.length === 0) return assembleCheck(occasion);

      const project = withProfile(await loadCorpora(head), profile);
      return withPullRequest(project, base, options, async (change) => {
        const { charges, contrasts, caveats } = await compareWithBase(change, {
          ...effort,
          queries: base.affected,
          profile,
          progress,
          notice: options.onNotice,
        });
        return assembleCheck(occasion, {
          compared: change.base !== undefined,
          charges: [...charges, ...base.callouts],
          contrasts,
          caveats: [...base.caveats, ...caveats, ...project.caveats, ...change.head.caveats],
        });
      });
    },
    options.signal,
  );
  return withUncovered(report, uncovered);
}
