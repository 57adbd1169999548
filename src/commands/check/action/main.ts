// The step of action.yml that posts the comment. It is a separate process, so that the token is never in the
// environment of a migration. It never fails the job: the check's own step does that, and the job's summary has the
// result too.
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf } from '../../../core/index.js';
import { workflowCommand } from '../../../report/index.js';
import { GitHub, GitHubError, upsertComment } from './comment.js';

const {
  GITHUB_API_URL = '',
  GITHUB_REPOSITORY = '',
  TOKEN = '',
  CONFIG = '',
  PULL_REQUEST,
  OUT = '',
} = process.env;

try {
  // A check that was killed has not written this file.
  const json = await readFile(join(OUT, 'check.json'), 'utf8').catch(() => '{}');
  const { outcome } = JSON.parse(json) as { outcome?: string };
  const done = await upsertComment(new GitHub(GITHUB_API_URL, TOKEN), {
    repository: GITHUB_REPOSITORY,
    pullRequest: Number(PULL_REQUEST),
    config: CONFIG,
    markdown: await readFile(join(OUT, 'check.md'), 'utf8'),
    mayCreate: outcome !== 'unchanged',
  });
  console.log(done === 'left' ? 'No comment was needed.' : `The comment was ${done}.`);
} catch (error) {
  const isReadOnly = error instanceof GitHubError && error.status === 403 && !error.isRateLimit;
  const why = isReadOnly
    ? "The token may not comment. That is expected if the pull request comes from a fork. Otherwise, add pull-requests: write to the job's permissions."
    : `The comment could not be posted. ${messageOf(error)}.`;
  const text = `${why} The result is in the job's summary.`;
  process.stdout.write(workflowCommand(isReadOnly ? 'notice' : 'warning', { title: 'advisor' }, text));
}
