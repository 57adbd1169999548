import { describe, expect, it } from 'vitest';
import { GitHub, upsertComment } from '../../src/commands/check/action/comment.js';
import { range } from '../../src/core/collections.js';
import { MAX_COMMENT_LENGTH } from '../../src/report/markdown.js';
import { BOT, PERSON, withGitHub } from '../support/github.js';

/** `waits` gets the seconds that it would have waited. */
function post(github, markdown, { token = 'workflow', waits = [], ...rest } = {}) {
  const client = new GitHub(github.url, token, async (ms) => waits.push(Math.round(ms / 1000)));
  return upsertComment(client, {
    repository: 'acme/app',
    pullRequest: 7,
    config: 'advisor.yaml',
    markdown,
    mayCreate: true,
    ...rest,
  });
}

const textsOf = ({ comments }) => comments.map(({ body }) => body.split('\n').at(-1));
const SECONDARY = { message: 'You have exceeded a secondary rate limit.' };

describe('the comment', () => {
  it.each(['workflow', 'personal'])('is made once and then updated, with a %s token', (token) =>
    withGitHub(async (github) => {
      expect(await post(github, 'red', { token })).toBe('created');
      expect(await post(github, 'green', { token })).toBe('updated');
      expect(await post(github, 'green', { token })).toBe('left');
      expect(textsOf(github)).toEqual(['green']);
    }),
  );

  it('is found on a later page', () =>
    withGitHub(async (github) => {
      for (const number of range(250)) github.add(PERSON, `Remark ${number}`);
      await post(github, 'red');
      github.requests.length = 0;
      await post(github, 'green');
      expect(textsOf(github).slice(249)).toEqual(['Remark 249', 'green']);
      expect(github.requests.filter((each) => each === 'GET /issues/7/comments')).toHaveLength(3);
    }));

  it("is not someone's copy of it, another bot's, or another project's", () =>
    withGitHub(async (github) => {
      await post(github, 'red');
      github.comments[0].user = PERSON;
      github.add(null, github.comments[0].body);
      github.add(BOT, 'Coverage is up');
      await post(github, 'other', { config: 'other/advisor.yaml' });
      await post(github, 'green');
      expect(textsOf(github)).toEqual(['red', 'red', 'Coverage is up', 'other', 'green']);
    }));

  it('is corrected once no input differs any more, and not started for that', () =>
    withGitHub(async (github) => {
      expect(await post(github, 'unchanged', { mayCreate: false })).toBe('left');
      await post(github, 'red');
      await post(github, 'unchanged', { mayCreate: false });
      expect(textsOf(github)).toEqual(['unchanged']);
    }));

  it('is made again if it is deleted meanwhile', () =>
    withGitHub(async (github) => {
      await post(github, 'red');
      github.obstacles.push([200, github.comments.splice(0)]);
      expect(await post(github, 'green')).toBe('created');
    }));

  it('fits at its longest', () =>
    withGitHub(async (github) => {
      expect(
        await post(github, 'x'.repeat(MAX_COMMENT_LENGTH), { config: `${'ü/'.repeat(100)}advisor.yaml` }),
      ).toBe('created');
    }));
});

describe('where GitHub refuses', () => {
  const resetIn = (seconds) => ({
    'x-ratelimit-remaining': '0',
    'x-ratelimit-reset': String(Math.floor(Date.now() / 1000) + seconds),
  });

  it('a read-only token, that is not tried again', () =>
    withGitHub(async (github) => {
      await expect(post(github, 'red', { token: 'fork' })).rejects.toMatchObject({
        status: 403,
        isRateLimit: false,
      });
      expect(github.requests).toEqual(['GET /issues/7/comments', 'POST /issues/7/comments']);
    }));

  it.each([
    ['retry-after', () => [[429, SECONDARY, { 'retry-after': '7' }]], [7]],
    [
      'the reset of the primary limit',
      () => [[403, { message: 'API rate limit exceeded' }, resetIn(30)]],
      [expect.closeTo(30, -1)],
    ],
    [
      'a minute and then two, if it names no time',
      () => [
        [403, SECONDARY],
        [403, SECONDARY],
      ],
      [60, 120],
    ],
  ])('for a rate limit, it waits for %s', (_, obstacles, expected) =>
    withGitHub(async (github) => {
      const waits = [];
      github.obstacles.push(undefined, ...obstacles());
      expect(await post(github, 'red', { waits })).toBe('created');
      expect([waits, textsOf(github)]).toEqual([expected, ['red']]);
    }),
  );

  it.each([
    ['lasts an hour', () => [[403, { message: 'API rate limit exceeded' }, resetIn(3600)]], []],
    ['does not end', () => range(9).map(() => [429, SECONDARY, { 'retry-after': '1' }]), [1, 1, 1]],
  ])('for a rate limit that %s, it gives up', (_, obstacles, expected) =>
    withGitHub(async (github) => {
      const waits = [];
      github.obstacles.push(...obstacles());
      await expect(post(github, 'red', { waits })).rejects.toMatchObject({ isRateLimit: true });
      expect(waits).toEqual(expected);
    }),
  );

  it('for a fault of its own, a read is repeated, and a new comment is not', () =>
    withGitHub(async (github) => {
      github.obstacles.push([502, 'Bad Gateway'], undefined, [502, 'Bad Gateway']);
      await expect(post(github, 'red')).rejects.toMatchObject({ status: 502 });
      expect(github.requests).toEqual([
        'GET /issues/7/comments',
        'GET /issues/7/comments',
        'POST /issues/7/comments',
      ]);
    }));
});
