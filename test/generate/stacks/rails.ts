// ActiveRecord's migrations, run as the db:migrate and db:rollback tasks of Rails run them.
import { runIn, RUNTIMES } from './programs.js';

const rubyQuoted = (text) => `'${text.replace(/['\\]/g, '\\$&')}'`;

const MIGRATE = `require "active_record"

ActiveRecord::Base.establish_connection(adapter: "postgresql", database: ENV.fetch("PGDATABASE"))
# Before version 7.1, the context must be given the class that records migrations.
recorder = ActiveRecord.version < Gem::Version.new("7.1") ? [ActiveRecord::SchemaMigration] : []
context = ActiveRecord::MigrationContext.new("db/migrate", *recorder)
ARGV.first == "down" ? context.rollback : context.migrate
`;

export const rails = {
  runtime: RUNTIMES.ruby,
  folder: 'db/migrate',
  files: ({ table = 'notes', scope = 'tenant' } = {}) => ({
    'bin/migrate': MIGRATE,
    'db/migrate/20240101000000_create_notes.rb': `class CreateNotes < ActiveRecord::Migration[6.1]
  def change
    enable_extension "vector"
    create_table ${rubyQuoted(table)} do |t|
      t.text ${rubyQuoted(scope)}, null: false
      t.text :content, null: false
      t.column :embedding, "vector(32)"
      t.index :embedding, name: "notes_hnsw", using: :hnsw, opclass: :vector_cosine_ops
    end
  end
end
`,
  }),
  up: (url, root) => runIn(url, root, 'ruby', ['bin/migrate', 'up']),
  down: (url, root) => runIn(url, root, 'ruby', ['bin/migrate', 'down']),
};
