// A query's statement is analysed by recursion, and many times over, so its limits are tighter than a script's.
import { LIMITS, overLimit, unique } from '../core/index.js';
import {
  checkTokenCount,
  errorAt,
  findNodes,
  numberPlaceholders,
  numberPlaceholdersLike,
  parseScript,
  type Placeholder,
  type Source,
  type StatementTemplate,
} from '../sql/index.js';

/** Numbers the placeholders of a query's statement, which must be within the limits. */
export function numberQuery(template: StatementTemplate): ReturnType<typeof numberPlaceholders> {
  checkLength(template.source);
  const numbered = numberPlaceholders(template);
  checkShape(numbered.source);
  return numbered;
}

/** The same, for a fallback or a candidate's rewrite. */
export function numberRewrite(
  template: StatementTemplate,
  placeholders: readonly Placeholder[],
  owner: string,
): Source {
  checkLength(template.source);
  const source = numberPlaceholdersLike(template, placeholders, owner);
  checkShape(source);
  return source;
}

function checkLength(written: Source): void {
  checkTokenCount(written, 'the statement', LIMITS.statementTokens);
}

function checkShape(numbered: Source): void {
  const { statements, tokens } = parseScript(numbered, LIMITS.statementDepth);
  const extra = tokens.filter(({ keyword }) => keyword === 'SELECT')[LIMITS.statementSelects.most];
  if (extra) {
    throw errorAt(
      numbered,
      extra.start,
      ...overLimit('the statement has more than', LIMITS.statementSelects),
    );
  }
  if (unique(findNodes(statements, 'ParamRef').map(({ number }) => number)).length > LIMITS.parameters.most) {
    throw errorAt(
      numbered,
      tokens[0]?.start ?? 0,
      ...overLimit('the statement has more than', LIMITS.parameters),
    );
  }
}
