import { expect, test } from 'vitest';
import { onEachEngine } from '../support/engines.js';
import { withSchema } from '../support/schema.js';

const [ANN, BOB] = ['a', 'b'].map((digit) => digit.repeat(32));

const FILES = {
  'supabase/roles.sql': 'create role editor;',
  'supabase/migrations/20260101000000_init.sql': `
    create extension if not exists pg_graphql with schema graphql;
    create extension if not exists "uuid-ossp";
    create extension vector with schema extensions;
    set search_path = '';`,
  'supabase/migrations/20260102000000_notes.sql': `
    create table notes (id uuid default uuid_generate_v4(), owner uuid references auth.users, body text, embedding vector(3));
    alter table notes enable row level security;
    create policy own on notes to authenticated, editor using (owner = (select auth.uid()) and auth.role() = 'authenticated');
    alter publication supabase_realtime add table notes;
    insert into storage.buckets (id, name, public) values ('files', 'files', false);
    create policy files on storage.objects using ((storage.foldername(name))[1] = auth.uid()::text);
    select cron.schedule('nightly', '0 3 * * *', 'vacuum');
    insert into auth.users (id) values ('${ANN}'), ('${BOB}');
    insert into notes (owner, body) values ('${ANN}', 'ann'), ('${BOB}', 'bob');`,
};

onEachEngine('Supabase', (engine) => {
  test('its policies hold for its roles', () =>
    withSchema(
      engine,
      { migrations: 'supabase/migrations' },
      FILES,
      async ({ plan, schema, database, column }) => {
        const claims = JSON.stringify({ sub: ANN, role: 'authenticated' });
        const seenBy = (role) =>
          database.inRolledBackTransaction(
            () => column('SELECT body FROM notes ORDER BY 1'),
            `SET LOCAL ROLE ${role}; SET LOCAL request.jwt.claims = '${claims}'`,
          );
        expect(await seenBy('authenticated')).toEqual(['ann']);
        expect(await seenBy('anon')).toEqual([]);
        expect(await seenBy('service_role')).toEqual(['ann', 'bob']);
        expect(await column("SELECT storage.foldername('a/b/c.png'), storage.extension('a/c.png')")).toEqual([
          '{a,b}',
          'png',
        ]);
        expect(plan.migrations.layout.id).toBe('supabase');
        expect(schema.storedSettings.filter(({ isServerWide }) => !isServerWide)).toMatchObject([
          { name: 'search_path', value: '"$user", public, extensions' },
        ]);
      },
    ));
});
