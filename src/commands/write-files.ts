import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { AdvisorError, attempt, messageOf, unique } from '../core/index.js';
import {
  carryOut,
  commit,
  discard,
  registerCleanup,
  sweepDrafts,
  temporaryPathIn,
} from '../postgres/index.js';

export interface WriteOptions {
  /** For the message, should it fail. */
  readonly what: string;
  readonly help: string;
  /** Refuse a name that is taken. */
  readonly isNew?: boolean;
  /** Another program reads all that is in the folder, hidden or not, so the draft keeps out of it if it can. */
  readonly isWatched?: boolean;
  /** Names that go as these files come. */
  readonly removes?: readonly string[];
}

const REPORT = { what: 'the report', help: 'name a folder that can be written to, with --out' };

/**
 * Writes a set of files, all or none, and returns their paths. A new folder appears with everything in it.
 * In one that exists, the files appear last to first, so the first should be the one that readers look for.
 */
export function writeFileSet(
  folder: string,
  files: Readonly<Record<string, string>>,
  options: WriteOptions = REPORT,
): Promise<string[]> {
  const paths = Object.keys(files).map((name) => join(folder, name));
  try {
    // Synchronous, so that Ctrl-C comes before it or after.
    writeSet(resolve(folder), files, options);
    return Promise.resolve(paths);
  } catch (error) {
    return Promise.reject(writeError(error, paths[0] ?? folder, options));
  }
}

/**
 * Checks before a long run that `writeFileSet` will be able to write these files. It leaves nothing behind.
 *
 * @throws AdvisorError as `writeFileSet` would.
 */
export function checkWritable(
  folder: string,
  names: readonly string[],
  options: WriteOptions = REPORT,
): void {
  const path = resolve(folder);
  const nearest = nearestExisting(path);
  try {
    if (!fs.statSync(nearest).isDirectory()) throw new Error(`${basename(nearest)} is a file, not a folder`);
    for (const name of names) checkFree(join(path, name), options.isNew ?? false);
    // Only a write tells: permissions do not show a full disk, or a name that is too long.
    withDraft(nearest, (draft) => {
      const staged = join(draft, relative(nearest, path));
      fs.mkdirSync(staged, { recursive: true });
      for (const name of names.length > 0 ? names : ['probe']) fs.writeFileSync(join(staged, name), '\n');
    });
  } catch (error) {
    throw writeError(error, join(folder, names[0] ?? ''), options);
  }
}

function writeError(error: unknown, file: string, { what, help }: WriteOptions): AdvisorError {
  const { code } = error as NodeJS.ErrnoException;
  const isFull = code === 'ENOSPC' || code === 'EDQUOT';
  // The path in a system error is the draft's, which means nothing to the user.
  const cause = messageOf(error).replace(/, \w+ '.*\.advisor-draft-.*/s, '');
  return new AdvisorError(`${what} could not be written: ${cause}`, {
    position: { file },
    help: isFull ? `make room on its disk, or ${help}` : help,
  });
}

/** A link that leads nowhere counts as existing, since no folder can be made in its place. */
function nearestExisting(path: string): string {
  return attempt(() => fs.lstatSync(path)) || dirname(path) === path ? path : nearestExisting(dirname(path));
}

function writeSet(folder: string, files: Readonly<Record<string, string>>, options: WriteOptions): void {
  const { isNew = false, isWatched = false, removes = [] } = options;
  if (Object.keys(files).length + removes.length === 0) return;
  fs.mkdirSync(dirname(folder), { recursive: true });
  for (const place of [dirname(folder), folder]) sweepDrafts(place);
  const paths = Object.keys(files).map((name) => join(folder, name));
  for (const path of paths) checkFree(path, isNew);

  const isBeside = !fs.existsSync(folder) || (isWatched && canMoveInto(folder));
  withDraft(isBeside ? dirname(folder) : folder, (draft) => {
    // What moves is each file, or the outermost of its folders that is new.
    const units = new Map(paths.map((path) => [path, outermostNew(path)]));
    const inOrder = unique(units.values()).reverse();
    const stagedFor = (unit: string) => join(draft, String(inOrder.indexOf(unit)));
    fs.mkdirSync(draft);
    for (const [name, text] of Object.entries(files)) {
      const path = join(folder, name);
      const unit = units.get(path) ?? path;
      const staged = join(stagedFor(unit), relative(unit, path));
      fs.mkdirSync(dirname(staged), { recursive: true });
      fs.writeFileSync(staged, text, { flush: true });
    }

    const moves = inOrder.map((to) => ({ from: stagedFor(to), to }));
    const plan = { moves, overwrites: !isNew, removes: removes.map((name) => join(folder, name)) };
    commit(draft, plan);
    try {
      carryOut(plan);
    } catch (error) {
      const moved = isNew ? moves.filter(({ from }) => !fs.existsSync(from)) : [];
      for (const { to } of moved) fs.rmSync(to, { recursive: true, force: true });
      throw error;
    }
  });
}

/** After a kill, the keeper settles the draft. Failing that, any later run finds it by a link in the temporary folder. */
function withDraft<T>(place: string, work: (draft: string) => T): T {
  const [draft, link] = [temporaryPathIn(place), temporaryPathIn(tmpdir())];
  const releases = [draft, link].map((path) => registerCleanup({ kind: 'draft', path }));
  attempt(() => fs.symlinkSync(draft, link, 'junction'));
  try {
    return work(draft);
  } finally {
    attempt(() => discard(draft));
    attempt(() => fs.unlinkSync(link));
    for (const release of releases) release();
  }
}

function checkFree(path: string, isNew: boolean): void {
  const found = fs.lstatSync(path, { throwIfNoEntry: false });
  if (found && (isNew || found.isDirectory())) {
    throw new Error(`${basename(path)} ${isNew ? 'already exists' : 'is a folder'}`);
  }
}

/** Its parent may be closed to this user, or on another mount, which only a move can tell. */
function canMoveInto(folder: string): boolean {
  const tryMove = (from: string, to: string) => {
    fs.writeFileSync(from, '');
    fs.renameSync(from, to);
    return true;
  };
  return withDraft(folder, (to) =>
    withDraft(dirname(folder), (from) => attempt(() => tryMove(from, to)) ?? false),
  );
}

function outermostNew(path: string): string {
  return fs.existsSync(dirname(path)) ? path : outermostNew(dirname(path));
}
