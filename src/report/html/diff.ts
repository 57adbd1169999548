import type { DiffReport } from '../diff/diff.js';
import { describeSides, DIFF_KEY, diffHeadline, diffTables } from '../diff/wording.js';
import { bullets, grid, html, note, section } from './markup.js';
import { page } from './page.js';

export function renderDiffHtml(diff: DiffReport): string {
  return page(
    `${diffHeadline(diff)} · advisor`,
    note(describeSides(diff)),
    html`<h1>${diffHeadline(diff)}</h1>`,
    bullets(diff.differences),
    note(DIFF_KEY),
    diffTables(diff).map(({ title, ...table }, index) =>
      section(`candidate-${index + 1}`, title, grid(table)),
    ),
  );
}
