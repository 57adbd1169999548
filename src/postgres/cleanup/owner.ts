// Whatever a run puts on disk for a while bears a tag, by which a later run can tell that its owner has died.
import { createHash } from 'node:crypto';
import { readFileSync, readlinkSync } from 'node:fs';
import { hostname } from 'node:os';
import { attempt } from '../../core/index.js';
import { isRunning } from './processes.js';

/** A pid means something only on one machine, and there only in one namespace. */
const PLACE = createHash('sha256')
  .update(hostname())
  .update(attempt(() => readFileSync('/etc/machine-id', 'utf8')) ?? '')
  .update(attempt(() => readlinkSync('/proc/self/ns/pid')) ?? '')
  .digest('hex')
  .slice(0, 12);

export const OWNER_TAG = `${PLACE}-${process.pid}`;

/** The state of the run whose tag follows `prefix` in a name. Undefined if the name is no such name. */
export function ownerOf(name: string, prefix: string): 'alive' | 'dead' | 'elsewhere' | undefined {
  const tag =
    name.startsWith(prefix) && /^([\da-f]{12})-([1-9]\d{0,9})(?:-|$)/.exec(name.slice(prefix.length));
  if (!tag) return undefined;
  if (tag[1] !== PLACE) return 'elsewhere';
  return isRunning(Number(tag[2])) ? 'alive' : 'dead';
}
