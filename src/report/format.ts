import { renderMarkdown } from './markdown.js';
import type { Report } from './report.js';
import { renderText, type TextOptions } from './text.js';

export const FORMATS = ['text', 'json', 'markdown'] as const;
export type Format = (typeof FORMATS)[number];

export function formatReport(
  report: Report,
  format: Format,
  { width = 100, colour = false }: Partial<TextOptions> = {},
): string {
  switch (format) {
    case 'text':
      return renderText(report, { width, colour });
    case 'json':
      return `${JSON.stringify(report, null, 2)}\n`;
    case 'markdown':
      return renderMarkdown(report);
  }
}
