// Files are written under a hidden name, and moved into place once they are whole. A draft of several
// files is a folder, and gets its plan last. With a plan it can be finished by anyone; without, it is removed.
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { attempt } from '../../core/index.js';
import { OWNER_TAG, ownerOf } from './owner.js';

export interface DraftMoves {
  /** In order. `from` lies in the draft, and is a file or a folder. */
  readonly moves: readonly { readonly from: string; readonly to: string }[];
  readonly overwrites: boolean;
  /** Files that go as these come. */
  readonly removes: readonly string[];
}

const PREFIX = '.advisor-draft-';
const PLAN = 'plan';
/** A draft lives for a moment. One this old is dead, on whichever machine it was made. */
const MAX_AGE_MS = 86_400_000;

/** A free path for a draft in a folder. */
export function temporaryPathIn(folder: string): string {
  return resolve(folder, `${PREFIX}${OWNER_TAG}-${randomBytes(4).toString('hex')}`);
}

/** From here on the files will appear, even if this process is killed. */
export function commit(draft: string, plan: DraftMoves): void {
  fs.writeFileSync(join(draft, `${PLAN}.new`), JSON.stringify(plan), { flush: true });
  fs.renameSync(join(draft, `${PLAN}.new`), join(draft, PLAN));
}

/** Makes the moves that have not been made yet. */
export function carryOut({ moves, overwrites, removes }: DraftMoves): void {
  const left = moves.filter(({ from }) => fs.existsSync(from));
  const last = left.at(-1);
  // The last file stands for the set, so its old version must never be seen beside the others' new ones.
  if (overwrites && last && left.length > 1 && !isFolder(last.from)) fs.rmSync(last.to, { force: true });
  for (const { from, to } of left) move(from, to, overwrites);
  for (const path of removes) fs.rmSync(path, { force: true });
}

export function discard(draft: string): void {
  // The plan goes first, or a removal that is cut short would leave part of a set to be finished.
  if (isFolder(draft)) fs.rmSync(join(draft, PLAN), { force: true });
  fs.rmSync(draft, { recursive: true, force: true });
}

/** Finishes or removes the draft of a run that has died. */
export function settleDraft(draft: string): void {
  const plan = join(draft, PLAN);
  try {
    if (fs.existsSync(plan)) carryOut(JSON.parse(fs.readFileSync(plan, 'utf8')) as DraftMoves);
  } finally {
    discard(draft);
  }
}

/** Settles the drafts that this user's dead runs left in a folder. A link among them points to a draft elsewhere. */
export function sweepDrafts(folder: string): void {
  for (const name of attempt(() => fs.readdirSync(folder)) ?? []) {
    const [path, owner] = [join(folder, name), ownerOf(name, PREFIX)];
    if (owner === undefined || owner === 'alive') continue;
    attempt(() => {
      const stats = fs.lstatSync(path);
      if (stats.uid !== (process.getuid?.() ?? stats.uid)) return;
      if (owner === 'elsewhere') {
        if (Date.now() - stats.mtimeMs > MAX_AGE_MS) discard(path);
      } else if (stats.isSymbolicLink()) {
        const target = dirname(fs.readlinkSync(path));
        fs.unlinkSync(path);
        sweepDrafts(target);
      } else settleDraft(path);
    });
  }
}

function move(from: string, to: string, overwrites: boolean): void {
  if (isFolder(from) && fs.existsSync(to)) {
    // Another run has made the folder meanwhile.
    for (const name of fs.readdirSync(from)) move(join(from, name), join(to, name), overwrites);
  } else if (overwrites || isFolder(from)) fs.renameSync(from, to);
  else moveToFreeName(from, to);
}

/** Unlike a rename, a link fails if the name is taken. Some file systems have no links. */
function moveToFreeName(from: string, to: string): void {
  try {
    fs.linkSync(from, to);
  } catch (error) {
    if (!fs.lstatSync(to, { throwIfNoEntry: false })) fs.renameSync(from, to);
    // With a second link, it is a run that died which got this far.
    else if (fs.lstatSync(from).nlink === 1) throw error;
  }
  fs.rmSync(from, { force: true });
}

function isFolder(path: string): boolean {
  return fs.lstatSync(path, { throwIfNoEntry: false })?.isDirectory() ?? false;
}
