// The JSON Schema of report.json, from the types that make it.
import { join } from 'node:path';
import { createGenerator } from 'ts-json-schema-generator';

const root = join(import.meta.dirname, '..');

export function reportSchema() {
  const generator = generatorFor('suggest.ts');
  const { $schema, definitions } = generator.createSchema('SuggestReport');
  const { SuggestReport, ...parts } = definitions;
  const { Report } = generator.createSchema('Report').definitions;
  const suggestFields = SuggestReport.required.filter((field) => !Report.required.includes(field));
  // Today's reports all have a price, and their type says so, but the earliest have none.
  parts.CandidateReport.required = parts.CandidateReport.required.filter((field) => field !== 'price');
  return {
    $schema,
    title: 'report.json',
    description: `What advisor evaluate writes. advisor suggest adds ${suggestFields.join(', ')}.`,
    type: 'object',
    properties: { ...SuggestReport.properties, kind: Report.properties.kind },
    // The first release did not write `kind`. Its reports of suggest are known by their `search`.
    required: Report.required.filter((field) => field !== 'kind'),
    dependencies: { search: suggestFields },
    if: { properties: { kind: { const: 'suggest' } }, required: ['kind'] },
    then: { required: suggestFields },
    definitions: parts,
  };
}

/** The JSON Schema of the report.json that advisor audit writes. */
export function auditSchema() {
  const { $schema, definitions } = generatorFor('audit.ts').createSchema('AuditReport');
  const { AuditReport, ...parts } = definitions;
  return { $schema, title: 'report.json of advisor audit', ...AuditReport, definitions: parts };
}

function generatorFor(file) {
  return createGenerator({
    path: join(root, 'src/core/report', file),
    tsconfig: join(root, 'tsconfig.json'),
    // A report of a later release may have more fields.
    additionalProperties: true,
    skipTypeCheck: true,
  });
}
