// The steps of action.yml, run as a runner would run them, and the recipes of the manual.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { data, Evaluator, Lexer, Parser } from '@actions/expressions';
import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { ROOT } from '../support/cli.js';
import { server } from '../support/engines.js';
import { edit, git, inRepository, migration, NEXT, project } from '../support/git.js';
import { withGitHub } from '../support/github.js';
import { runProgram, succeeded } from '../support/production.js';
import { inFolder } from '../support/project.js';

const ACTION = readFileSync(join(ROOT, 'action.yml'), 'utf8');
const [WORKFLOW, GITLAB] = readFileSync(join(ROOT, 'docs/ci.md'), 'utf8').match(/(?<=```yaml\n).*?(?=```)/gs);
const actionlint = process.env.ADVISOR_TEST_ACTIONLINT;
const HEALTHY = project({ query: { fallback: 'exact' } });

function valueOf(expression, context) {
  const parser = new Parser(new Lexer(expression).lex().tokens, Object.keys(context), []);
  return new Evaluator(parser.parse(), JSON.parse(JSON.stringify(context), data.reviver))
    .evaluate()
    .coerceString();
}

const expanded = (text, context) =>
  text.replace(/\$\{\{(.*?)\}\}/g, (_, expression) => valueOf(expression, context));

function runAction(
  root,
  api,
  { token = 'workflow', event = 'pull_request', from = 'acme/app', inputs = {} } = {},
) {
  return inFolder({ summary: '' }, async (temporary) => {
    const action = parse(ACTION);
    const github = {
      token,
      event_name: event,
      event: { pull_request: { number: 7, head: { repo: { full_name: from } } } },
    };
    const defaults = Object.entries(action.inputs).map(([name, input]) => [
      name,
      expanded(input.default, { github }),
    ]);
    const context = {
      github,
      inputs: { ...Object.fromEntries(defaults), server: server ?? '', ...inputs },
      steps: {},
    };
    const env = {
      GITHUB_ACTIONS: 'true',
      GITHUB_ACTION_PATH: ROOT,
      GITHUB_API_URL: api.url,
      GITHUB_BASE_REF: 'main',
      GITHUB_OUTPUT: join(temporary, 'output'),
      GITHUB_REPOSITORY: 'acme/app',
      GITHUB_STEP_SUMMARY: join(temporary, 'summary'),
      GITHUB_RUN_ID: '100',
      GITHUB_RUN_ATTEMPT: '1',
      RUNNER_ARCH: 'X64',
      RUNNER_OS: 'Linux',
      RUNNER_TEMP: temporary,
    };
    /** The inputs that each of the other actions was given, by its name. */
    const used = {};

    let [status, log] = [0, ''];
    for (const step of action.runs.steps) {
      if (status !== 0 || (step.if && ['', 'false'].includes(valueOf(step.if, context)))) continue;
      if (step.uses) {
        const given = Object.entries(step.with).map(([name, value]) => [name, expanded(value, context)]);
        const name = step.uses.split('@')[0];
        used[name] = Object.fromEntries(given);
        if (name === 'actions/cache/restore') mkdirSync(used[name].path, { recursive: true });
        continue;
      }
      const own = Object.entries(step.env ?? {}).map(([name, value]) => [name, expanded(value, context)]);
      writeFileSync(env.GITHUB_OUTPUT, '');
      const result = await runProgram(
        'bash',
        ['--noprofile', '--norc', '-eo', 'pipefail', '-c', expanded(step.run, context)],
        {
          cwd: root,
          env: { ...env, ...Object.fromEntries(own) },
        },
      );
      const outputs = readFileSync(env.GITHUB_OUTPUT, 'utf8')
        .split('\n')
        .map((line) => line.split('='));
      context.steps[step.id] = { outputs: Object.fromEntries(outputs) };
      [status, log] = [result.status, log + result.output];
    }
    const sarifFile = expanded(action.outputs['sarif-file'].value, context);
    return { status, log, used, sarifFile, summary: readFileSync(env.GITHUB_STEP_SUMMARY, 'utf8') };
  });
}

const inPullRequest = (work) =>
  withGitHub((api) =>
    inRepository(HEALTHY, (root) => {
      git(root, 'update-ref', 'refs/remotes/origin/main', 'main');
      return work(root, api);
    }),
  );

describe('the action', { tags: 'integration' }, () => {
  it('follows a pull request from red through broken to green, in one comment', () =>
    inPullRequest(async (root, api) => {
      edit(root, migration('DROP INDEX notes_hnsw;'));
      const red = await runAction(root, api);
      expect(red.status).toBe(1);
      expect(red.log).toMatch(new RegExp(`^::error file=${NEXT},line=2,col=12,title=index-dropped::`, 'm'));
      expect(red.summary).toMatch(/^## advisor check: failed, 1 new error/);
      expect(api.comments).toMatchObject([{ body: expect.stringContaining(red.summary) }]);
      expect(red.sarifFile).toMatch(/check\.sarif$/);
      const { path, key } = red.used['actions/cache/restore'];
      expect(red.used['actions/cache/save']).toEqual({ path, key });

      edit(root, migration('DROP INDEX nothing;'));
      const broken = await runAction(root, api);
      expect(broken).toMatchObject({ status: 2, sarifFile: '' });
      const next = broken.used['actions/cache/restore'];
      expect([key.startsWith(next['restore-keys']), key === next.key]).toEqual([true, false]);
      expect(api.comments).toMatchObject([
        { body: expect.stringMatching(/could not measure.*"nothing" does not exist/s) },
      ]);

      edit(root, { [NEXT]: null });
      const unchanged = await runAction(root, api);
      expect(unchanged).toMatchObject({ status: 0, sarifFile: '' });
      expect(Object.keys(unchanged.used)).toEqual(['actions/cache/restore']);
      expect(api.comments).toMatchObject([{ body: expect.stringContaining('no input has changed') }]);
    }));

  it("works for a fork through the summary, and keeps the token from the fork's migration", () =>
    inPullRequest(async (root, api) => {
      const peeking =
        "export const up = () => console.log('sees', Object.values(process.env).includes('fork'));";
      edit(root, { 'migrations/1700000000001_peek.js': peeking });
      const { status, log, summary } = await runAction(root, api, { token: 'fork', from: 'other/app' });
      expect([status, api.comments]).toEqual([0, []]);
      expect(summary).toMatch(/^## advisor check: passed/);
      expect(log).toContain('sees false');
      expect(log).toMatch(/^::notice title=advisor::The token may not comment/m);
    }));

  it("refuses to run a fork's migrations where there are secrets", () =>
    inPullRequest(async (root, api) => {
      const { status, log, summary } = await runAction(root, api, {
        event: 'pull_request_target',
        from: 'other/app',
      });
      expect([status, summary, api.requests]).toEqual([2, '', []]);
      expect(log).toContain('Run the workflow on pull_request.');
    }));

  it('takes an input as text, and can leave the comment and the cache out', () =>
    inPullRequest(async (root, api) => {
      const { status, log, used } = await runAction(root, api, {
        inputs: { base: '"; touch made; "', comment: 'false', cache: 'false' },
      });
      expect(used).toEqual({});
      expect([status, api.requests, existsSync(join(root, 'made'))]).toEqual([2, [], false]);
      expect(log).toContain('git knows no commit "; touch made; "');
    }));
});

describe('the recipe', () => {
  it.skipIf(!actionlint && !process.env.CI).each([
    ['as it stands', WORKFLOW],
    ['with action.yml itself', WORKFLOW.replace('OWNER/advisor@main', './')],
  ])('for GitHub passes actionlint, %s', (_, workflow) =>
    inRepository({ '.github/workflows/advisor.yml': workflow, 'action.yml': ACTION }, async (cwd) => {
      expect(await runProgram(actionlint, [], { cwd })).toMatchObject({ status: 0, output: '' });
    }),
  );

  it('for GitHub has no secrets to give away', () => {
    expect(parse(WORKFLOW).on).toBe('pull_request');
    expect(WORKFLOW).not.toContain('secrets');
    expect(WORKFLOW).toContain('persist-credentials: false');
  });

  it('for GitLab leaves the report that it names', () =>
    inRepository(HEALTHY, async (cwd) => {
      const { script, artifacts } = parse(GITLAB).advisor;
      const env = { CI_MERGE_REQUEST_DIFF_BASE_SHA: git(cwd, 'rev-parse', 'main'), ADVISOR: ROOT };
      const installed = script.slice(1).join(' && ').replaceAll('/tmp/advisor', '"$ADVISOR"');
      succeeded(await runProgram('sh', ['-c', installed], { cwd, env }));
      expect(readFileSync(join(cwd, artifacts.reports.junit), 'utf8')).toContain('failures="0"');
    }));
});
