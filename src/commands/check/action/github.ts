// As much of GitHub's REST API as a comment needs. Octokit would do, but no longer installs on Node 20 without a warning.
import { setTimeout as sleep } from 'node:timers/promises';

const ATTEMPTS = 4;
const TIMEOUT_MS = 30_000;
/** A job is not held up for longer than this by one limit. */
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

  /** Every item of a list, page after page. */
  async list<T>(path: string): Promise<T[]> {
    const items: T[] = [];
    // The token goes to no other address than the API's, whatever a link says.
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
      // A POST that failed on the server may have been carried out all the same.
      const seconds = limited ?? (response.status >= 500 && method !== 'POST' ? attempt : Infinity);
      if (attempt === ATTEMPTS || seconds > MAX_WAIT_SECONDS) {
        throw new GitHubError(response.status, message, limited !== undefined);
      }
      await this.wait(1000 * seconds);
    }
  }
}

/** As GitHub asks of a client that has hit a rate limit. Undefined for any other failure. */
function secondsToWait({ status, headers }: Response, message: string, attempt: number): number | undefined {
  if (status !== 403 && status !== 429) return undefined;
  if (headers.has('retry-after')) return Number(headers.get('retry-after'));
  if (headers.get('x-ratelimit-remaining') === '0') {
    return Math.max(0, Number(headers.get('x-ratelimit-reset')) - Date.now() / 1000) + 1;
  }
  return status === 429 || /rate limit/i.test(message) ? 60 * 2 ** (attempt - 1) : undefined;
}
