// npm has Prisma's schema engine only as WebAssembly, behind a driver adapter. That adapter cuts a migration
// at every semicolon and cannot read the type name, so it is made to do both as the native engine does.
import { PrismaPg } from '@prisma/adapter-pg';
import pg from 'pg';

const [NAME, CHAR, TEXT] = [19, 18, 25];
const { addFields } = pg.Result.prototype;
pg.Result.prototype.addFields = function (fields) {
  for (const field of fields) if ([NAME, CHAR].includes(field.dataTypeID)) field.dataTypeID = TEXT;
  addFields.call(this, fields);
};

class MigrationAdapter extends PrismaPg {
  async connect() {
    const connection = await super.connect();
    connection.executeScript = async (script) => void (await connection.client.query(script));
    return connection;
  }
}

export default {
  experimental: { adapter: true },
  engine: 'js',
  schema: 'prisma/schema.prisma',
  adapter: async () => new MigrationAdapter({ connectionString: process.env.DATABASE_URL, max: 1 }),
};
