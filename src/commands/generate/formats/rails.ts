// The format for Rails: an Active Record migration with `disable_ddl_transaction!`.
import { freeName, joinSections } from '../../../core/index.js';
import { allSteps } from '../steps/step.js';
import { className, CodePrinter, RUN_EACH_ROW, type Language } from './code.js';
import type { MigrationFormat } from './formats.js';
import { DATE_AND_TIME, lastVersion, versionAfter } from './numbering.js';

const RUBY: Language = {
  comment: '#',
  indent: 1,
  quote: (text) => `"${text.replace(/[\\"]|#(?=[{$@])/g, '\\$&').replaceAll('\r', '\\r')}"`,
  constant: (name, value) => `${name} = ${value}`,
};

const MAGIC_COMMENT = '# frozen_string_literal: true';
/** Every later version of Rails runs a migration that is written for this one. */
const OLDEST_VERSION = '6.1';

export const railsFormat: MigrationFormat = {
  id: 'rails',
  canRunQueryResults: true,
  recognises: { file: /\.rb$/, text: /<\s*ActiveRecord::Migration\b/ },
  notes: [],
  write(draft) {
    const { words, up, down, neighbours, now } = draft;
    const code = new CodePrinter(draft, RUBY);
    // Rails refuses two migrations of one name, and derives the class's name from the file's.
    const taken = neighbours.names.map((name) => className(name.replace(/^\d+_|\.rb$/g, '').split('_')));
    const stem = freeName(['advisor', ...words].join('_'), (each) =>
      taken.includes(className(each.split('_'))),
    );
    const versions = neighbours.files.flatMap(
      ({ text }) => /ActiveRecord::Migration\[(\d+\.\d+)\]/.exec(text)?.[1] ?? [],
    );

    const isFrozen = neighbours.files.at(-1)?.text.startsWith(MAGIC_COMMENT);
    const text = joinSections([
      isFrozen && MAGIC_COMMENT,
      `${code.header}
class ${className(stem.split('_'))} < ActiveRecord::Migration[${versions.at(-1) ?? OLDEST_VERSION}]
  disable_ddl_transaction!`,
      `  def up\n    run_statements ${code.list(allSteps(up), 2)}\n  end`,
      `  def down\n    run_statements ${code.list(allSteps(down), 2)}\n  end`,
      code.notes(1),
      '  private',
      `  def run_statements(statements)
    statements.each do |statement|
      result = connection.execute(statement)
      next unless statement.strip.start_with?("${RUN_EACH_ROW}")

      result.column_values(0).each { |each| connection.execute(each) }
    end
  end`,
      `${code.constants(1)}\nend`,
    ]);
    const version = versionAfter(lastVersion(neighbours.names) ?? DATE_AND_TIME, now);
    return { files: [{ name: `${version}_${stem}.rb`, text }] };
  },
};
