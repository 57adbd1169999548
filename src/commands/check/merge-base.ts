import { AdvisorError, shellWord } from '../../core/index.js';
import { gitErrorMessage, runGit, tryGit } from '../../project/index.js';

/** The commit that the working tree is compared with. */
export interface MergeBase {
  readonly ref: string;
  readonly commit: string;
  /** The working tree's top folder. */
  readonly top: string;
  /** The way from there to the config's folder: empty, or ending in a slash. */
  readonly prefix: string;
}

const DEEPEN = 'git fetch --unshallow';
const IN_CI = 'in GitHub Actions, give actions/checkout fetch-depth: 0; in GitLab, set GIT_DEPTH to 0';

export async function findMergeBase(root: string, ref: string): Promise<MergeBase> {
  const [top = '', prefix = '', shallow] = (
    await runGit(
      { cwd: root },
      'rev-parse',
      '--show-toplevel',
      '--show-prefix',
      '--is-shallow-repository',
    ).catch(noRepository)
  ).split('\n');
  const isShallow = shallow === 'true';

  if (!(await commitOf(top, 'HEAD'))) {
    throw new AdvisorError('this branch has no commit yet', {
      help: 'commit the project, or run advisor evaluate',
    });
  }
  const tip = await commitOf(top, ref);
  if (!tip) throw await unknownRef(top, ref, isShallow);

  const commit = await tryGit(top, 'merge-base', tip, 'HEAD');
  if (isShallow && (!commit || (await isCutShort(top, tip, commit)))) {
    throw new AdvisorError(`this clone is shallow, and its history ends before HEAD and ${ref} meet`, {
      help: `run ${DEEPEN}; ${IN_CI}`,
    });
  }
  if (!commit) {
    throw new AdvisorError(`HEAD and ${ref} have no commit in common`, {
      help: 'give --base the branch that this one will be merged into',
    });
  }
  return { ref, commit, top, prefix };
}

function commitOf(top: string, ref: string): Promise<string | undefined> {
  return tryGit(top, 'rev-parse', '--verify', '--quiet', '--end-of-options', `${ref}^{commit}`);
}

/** Where history ends on the way to a common commit, a nearer one may lie hidden behind that end. */
async function isCutShort(top: string, tip: string, commit: string): Promise<boolean> {
  return (
    commit !== tip && (await tryGit(top, 'rev-list', '--max-parents=0', tip, 'HEAD', `^${commit}`)) !== ''
  );
}

async function unknownRef(top: string, ref: string, isShallow: boolean): Promise<AdvisorError> {
  const remotes = (await tryGit(top, 'remote'))?.split('\n').filter(Boolean) ?? [];
  const named = remotes.find((each) => ref.startsWith(`${each}/`));
  const remote = named ?? (remotes.includes('origin') ? 'origin' : remotes[0]);
  const message = `git knows no commit ${ref}${isShallow ? ', and this clone is shallow' : ''}`;
  const refuse = (help: string) => new AdvisorError(message, { help });
  if (remote === undefined || ref === '') {
    return refuse('check the name: git branch --all lists the branches');
  }

  const branch = named ? ref.slice(named.length + 1) : ref;
  const tracking = `${remote}/${branch}`;
  if (await commitOf(top, tracking)) return refuse(`use --base ${shellWord(tracking)}`);

  const fetch = `run ${isShallow ? DEEPEN : 'git fetch'} ${shellWord(remote)}`;
  const inCi = isShallow ? `; ${IN_CI}` : '';
  // Only a whole id can be fetched by itself.
  if (/^[\da-f]{7,}$/.test(ref)) return refuse(`${fetch}${ref.length >= 40 ? ` ${ref}` : ''}${inCi}`);
  if (/[~^@]|^-/.test(ref)) return refuse(isShallow ? `${fetch}${inCi}` : 'check the name with git log');
  // A clone of one branch fetches no other unless it is told where to put it.
  const refspec = shellWord(`+${branch}:refs/remotes/${tracking}`);
  return refuse(`${fetch} ${refspec}${named ? '' : ` and use --base ${shellWord(tracking)}`}${inCi}`);
}

function noRepository(error: unknown): never {
  if ((error as NodeJS.ErrnoException).code === 'ENOENT') {
    throw new AdvisorError('git is not installed', { help: 'install it, and put it on the PATH' });
  }
  const complaint = gitErrorMessage(error);
  const isForeign = /dubious ownership in repository at '(.*)'/.exec(complaint);
  throw new AdvisorError(`the project's history cannot be read: ${complaint}`, {
    help: isForeign
      ? `run git config --global --add safe.directory ${shellWord(isForeign[1] ?? '')}`
      : 'run advisor check in a clone of the repository, with its .git folder',
  });
}
