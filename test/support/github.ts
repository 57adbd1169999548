// A stand-in for the part of GitHub's REST API that comments use, as its documentation describes it.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

export const BOT = { login: 'github-actions[bot]', type: 'Bot' };
export const PERSON = { login: 'octocat', type: 'User' };

const TOKENS = {
  workflow: { user: BOT, mayWrite: true },
  fork: { user: BOT, mayWrite: false },
  personal: { user: PERSON, mayWrite: true },
};
const NOT_ACCESSIBLE = [403, { message: 'Resource not accessible by integration' }];

/**
 * Serves pull request 7 of acme/app. `comments` are its comments, and `requests` what was asked.
 * Each of `obstacles` answers one request in place of the API, unless it is undefined.
 */
export async function withGitHub(work) {
  const github = { url: '', comments: [], requests: [], obstacles: [] };
  let lastId = 0;
  github.add = (user, body) => github.comments.at(github.comments.push({ id: ++lastId, user, body }) - 1);

  function list({ searchParams }) {
    const [size, page] = [
      Math.min(100, Number(searchParams.get('per_page') ?? 30)),
      Number(searchParams.get('page') ?? 1),
    ];
    const last = Math.ceil(github.comments.length / size);
    const link = (rel, number) =>
      `<${github.url}/repositories/1/issues/7/comments?per_page=${size}&page=${number}>; rel="${rel}"`;
    const links = [
      ...(page > 1 ? [link('prev', page - 1)] : []),
      ...(page < last ? [link('next', page + 1), link('last', last)] : []),
    ];
    return [
      200,
      github.comments.slice((page - 1) * size, page * size),
      links.length > 0 ? { link: links.join(', ') } : {},
    ];
  }

  async function answer(request) {
    const url = new URL(request.url, github.url);
    const route = `${request.method} ${url.pathname.replace(/^\/api\/v3(\/repos\/acme\/app|\/repositories\/1)?/, '')}`;
    github.requests.push(route);
    const obstacle = github.obstacles.shift();
    if (obstacle) return obstacle;

    const token = TOKENS[request.headers.authorization?.replace('Bearer ', '')];
    if (!token) return [401, { message: 'Bad credentials' }];
    if (!request.headers['user-agent']) {
      return [403, { message: 'Request forbidden by administrative rules' }];
    }
    if (route === 'GET /user') return token.user === BOT ? NOT_ACCESSIBLE : [200, token.user];
    if (route === 'GET /issues/7/comments') return list(url);

    const existing = github.comments.find(({ id }) => route === `PATCH /issues/comments/${id}`);
    if (!existing && route !== 'POST /issues/7/comments') return [404, { message: 'Not Found' }];
    if (!token.mayWrite) return NOT_ACCESSIBLE;
    const { body } = await json(request);
    if (!body || body.length > 65_536) return [422, { message: 'Validation Failed' }];
    return existing ? [200, Object.assign(existing, { body })] : [201, github.add(token.user, body)];
  }

  const server = createServer(async (request, response) => {
    const [status, body, headers] = await answer(request);
    response.writeHead(status, {
      'content-type': 'application/json',
      'x-ratelimit-remaining': '999',
      ...headers,
    });
    response.end(JSON.stringify(body));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  github.url = `http://127.0.0.1:${server.address().port}/api/v3`;
  try {
    return await work(github);
  } finally {
    server.closeAllConnections();
    server.close();
  }
}
