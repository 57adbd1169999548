// Posts the result of a check as a comment on a GitHub pull request, with the small part of the REST API that this
// needs. Octokit is not used, because it no longer installs on Node 20 without a warning.
import { setTimeout as sleep } from 'node:timers/promises';

interface Comment {
  /** The repository, as `owner/name`. */
  readonly repository: string;
  readonly pullRequest: number;
  /** The config's path. A repository with several projects has a comment for each. */
  readonly config: string;
  readonly markdown: string;
  /** False for a check that found no changed input. It updates an earlier comment, but does not post a new one. */
  readonly mayCreate: boolean;
}

interface PostedComment {
  readonly id: number;
  readonly body?: string;
  readonly user: { readonly login: string; readonly type: string } | null;
}

/** Creates or updates this config's one comment on a pull request. */
export async function upsertComment(
  github: GitHub,
  comment: Comment,
): Promise<'created' | 'updated' | 'left'> {
  const issues = `/repos/${comment.repository}/issues`;
  const comments = `${issues}/${comment.pullRequest}/comments`;
  const marker = `<!-- advisor check: ${encodeURIComponent(comment.config)} -->\n`;
  const body = marker + comment.markdown;

  const marked = (await github.list<PostedComment>(comments)).filter((each) =>
    each.body?.replaceAll('\r', '').startsWith(marker),
  );
  // Anyone can paste the marker into a comment. Only our own is updated, or its author could then edit the verdict.
  const login = marked.length > 0 ? await fetchLogin(github) : undefined;
  const own = marked.find(({ user }) => (login ? user?.login === login : user?.type === 'Bot'));

  if (own?.body === body) return 'left';
  if (own) {
    try {
      await github.request('PATCH', `${issues}/comments/${own.id}`, { body });
      return 'updated';
    } catch (error) {
      // A 404 means that the comment was deleted after it was listed.
      if (!(error instanceof GitHubError) || error.status !== 404) throw error;
    }
  }
  if (!comment.mayCreate) return 'left';
  await github.request('POST', comments, { body });
  return 'created';
}

/** Returns the token's user. The token of a workflow or an app has none, and GitHub answers it with a 403. */
async function fetchLogin(github: GitHub): Promise<string | undefined> {
  try {
    return (await github.request<{ login: string }>('GET', '/user')).login;
  } catch (error) {
    if (error instanceof GitHubError && error.status === 403 && !error.isRateLimit) return undefined;
    throw error;
  }
}

const ATTEMPTS = 4;
const TIMEOUT_MS = 30_000;
/** A request fails if GitHub asks for a longer wait than this, so that a rate limit does not hold up the job. */
const MAX_WAIT_SECONDS = 120;

export class GitHubError extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly isRateLimit: boolean,
  ) {
    super(`GitHub answered ${status}: ${message}`);
  }
}

export class GitHub {
  constructor(
    private readonly apiUrl: string,
    private readonly token: string,
    private readonly wait: (ms: number) => Promise<unknown> = sleep,
  ) {}

  async request<T>(method: string, path: string, body?: object): Promise<T> {
    return (await (await this.send(method, this.apiUrl + path, body)).json()) as T;
  }

  /** Fetches every page of a list. */
  async list<T>(path: string): Promise<T[]> {
    const items: T[] = [];
    // A link to any other address than the API's is not followed, so that the token is never sent there.
    for (
      let url: string | undefined = `${this.apiUrl}${path}?per_page=100`;
      url?.startsWith(`${this.apiUrl}/`);
    ) {
      const response: Response = await this.send('GET', url);
      items.push(...((await response.json()) as T[]));
      url = /<([^>]+)>;\s*rel="next"/.exec(response.headers.get('link') ?? '')?.[1];
    }
    return items;
  }

  private async send(method: string, url: string, body?: object): Promise<Response> {
    for (let attempt = 1; ; attempt++) {
      const response = await fetch(url, {
        method,
        body: body && JSON.stringify(body),
        headers: {
          accept: 'application/vnd.github+json',
          authorization: `Bearer ${this.token}`,
          'content-type': 'application/json',
          'user-agent': 'advisor',
          'x-github-api-version': '2022-11-28',
        },
        signal: AbortSignal.timeout(TIMEOUT_MS),
      });
      if (response.ok) return response;

      const { message = response.statusText } = (await response.json().catch(() => ({}))) as {
        message?: string;
      };
      const limited = secondsToWait(response, message, attempt);
      // A POST is not retried after a server error, because it may have been carried out anyway.
      const seconds = limited ?? (response.status >= 500 && method !== 'POST' ? attempt : Infinity);
      if (attempt === ATTEMPTS || seconds > MAX_WAIT_SECONDS) {
        throw new GitHubError(response.status, message, limited !== undefined);
      }
      await this.wait(1000 * seconds);
    }
  }
}

/** How long GitHub's guidelines say to wait after a rate limit. Undefined for any other failure. */
function secondsToWait({ status, headers }: Response, message: string, attempt: number): number | undefined {
  if (status !== 403 && status !== 429) return undefined;
  if (headers.has('retry-after')) return Number(headers.get('retry-after'));
  if (headers.get('x-ratelimit-remaining') === '0') {
    return Math.max(0, Number(headers.get('x-ratelimit-reset')) - Date.now() / 1000) + 1;
  }
  return status === 429 || /rate limit/i.test(message) ? 60 * 2 ** (attempt - 1) : undefined;
}
