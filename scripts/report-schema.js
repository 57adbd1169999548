// The JSON Schema of report.json, from the types that make it.
import { join } from 'node:path';
import { createGenerator } from 'ts-json-schema-generator';

const root = join(import.meta.dirname, '..');

export function reportSchema() {
  const generator = createGenerator({
    path: join(root, 'src/core/report/suggest.ts'),
    tsconfig: join(root, 'tsconfig.json'),
    // Later releases add fields.
    additionalProperties: true,
    skipTypeCheck: true,
  });
  const { $schema, definitions } = generator.createSchema('SuggestReport');
  const { SuggestReport, ...parts } = definitions;
  const { Report } = generator.createSchema('Report').definitions;
  const ofSuggest = SuggestReport.required.filter((field) => !Report.required.includes(field));
  // Today's reports all have a price, and their type says so, but the earliest have none.
  parts.CandidateReport.required = parts.CandidateReport.required.filter((field) => field !== 'price');
  return {
    $schema,
    title: 'report.json',
    description: `What advisor evaluate writes. advisor suggest adds ${ofSuggest.join(', ')}.`,
    type: 'object',
    properties: { ...SuggestReport.properties, kind: Report.properties.kind },
    required: Report.required.filter((field) => field !== 'kind'),
    dependencies: { search: ofSuggest },
    definitions: parts,
  };
}
