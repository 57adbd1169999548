// The secret that stand-ins are keyed with. It is kept outside the project and the cache, which are both shared.
import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import envPaths from 'env-paths';
import { AdvisorError, attempt } from '../../core/index.js';

const MIN_KEY_LENGTH = 32;

/** The key in `ADVISOR_MASK_KEY`, if that is set. */
export function readKeyVariable(): string | undefined {
  const key = process.env.ADVISOR_MASK_KEY?.trim() || undefined;
  if (key === undefined || key.length >= MIN_KEY_LENGTH) return key;
  throw new AdvisorError(
    `ADVISOR_MASK_KEY has fewer than ${MIN_KEY_LENGTH} characters, so it could be guessed`,
    {
      help: 'set it to the output of openssl rand -hex 32',
    },
  );
}

/** Reads this user's key, and makes it on first use. Where it cannot be stored, the run gets a key of its own. */
export function readKeyFile(notice: (message: string) => void): string {
  const file = join(envPaths('advisor', { suffix: '' }).config, 'mask-key');
  const fresh = randomBytes(32).toString('hex');
  if (!existsSync(file)) {
    attempt(() => {
      mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
      writeFileSync(file, `${fresh}\n`, { flag: 'wx', mode: 0o600 });
    });
  }
  const stored = attempt(() => readFileSync(file, 'utf8').trim()) ?? '';
  if (stored.length >= MIN_KEY_LENGTH) return stored;
  notice(`No key could be kept in ${file}, so the next run's stand-ins will differ. Set ADVISOR_MASK_KEY.`);
  return fresh;
}
