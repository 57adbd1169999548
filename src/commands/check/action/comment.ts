import { GitHubError, type GitHub } from './github.js';

export interface Comment {
  /** As in `owner/name`. */
  readonly repository: string;
  readonly pullRequest: number;
  /** The config's path. A repository with several projects has a comment for each. */
  readonly config: string;
  readonly markdown: string;
  /** A check that had nothing to do corrects an earlier comment, and starts none. */
  readonly isNews: boolean;
}

interface Posted {
  readonly id: number;
  readonly body?: string;
  readonly user: { readonly login: string; readonly type: string } | null;
}

/** Keeps one comment on a pull request up to date. */
export async function upsertComment(
  github: GitHub,
  comment: Comment,
): Promise<'created' | 'updated' | 'left'> {
  const issues = `/repos/${comment.repository}/issues`;
  const comments = `${issues}/${comment.pullRequest}/comments`;
  const mark = `<!-- advisor check: ${encodeURIComponent(comment.config)} -->\n`;
  const body = mark + comment.markdown;

  const marked = (await github.list<Posted>(comments)).filter((each) =>
    each.body?.replaceAll('\r', '').startsWith(mark),
  );
  // Anyone can paste the mark, and must not have the verdict put under their own name, for them to edit.
  const login = marked.length > 0 ? await loginOf(github) : undefined;
  const own = marked.find(({ user }) => (login ? user?.login === login : user?.type === 'Bot'));

  if (own?.body === body) return 'left';
  if (own) {
    try {
      await github.request('PATCH', `${issues}/comments/${own.id}`, { body });
      return 'updated';
    } catch (error) {
      // It has been deleted since the list was read.
      if (!(error instanceof GitHubError) || error.status !== 404) throw error;
    }
  }
  if (!comment.isNews) return 'left';
  await github.request('POST', comments, { body });
  return 'created';
}

/** The token of a workflow or an app belongs to no user, and is refused here. */
async function loginOf(github: GitHub): Promise<string | undefined> {
  try {
    return (await github.request<{ login: string }>('GET', '/user')).login;
  } catch (error) {
    if (error instanceof GitHubError && error.status === 403 && !error.isRateLimit) return undefined;
    throw error;
  }
}
