import { expect } from 'chai';
import { diff } from '../../../src/features/record/diff.js';
import { takeSnapshot } from '../../../src/features/record/snapshot.js';

const CANARY = 'c4nary-Value';

const changesTo = (object: object) => diff(undefined, takeSnapshot(object, false)).changes;
const shown = (object: object) => JSON.stringify(changesTo(object));
const variable = (name: string) => ({ env: [{ name, value: CANARY }] });

describe('hiding, outside a Secret', () => {
  const secrets: object[] = [
    ...['DB_PASS', 'MYSQL_PWD', 'SECRET_KEY_BASE', 'API_KEY', 'PGPASSWORD', 'GITHUB_TOKEN'].flatMap(
      (name) => [
        variable(name),
        { data: { [name]: CANARY } },
        { data: { '.env': `A=1\nexport ${name}="${CANARY}"\nB=2` } },
      ],
    ),
    { adminPassword: CANARY },
    { clientSecret: CANARY },
    { source: `user:${CANARY}@tcp(db:3306)/shop` },
    { url: `postgres://app:${CANARY}@db/app` },
    { url: `jdbc:mysql://db/app?user=a&password=${CANARY}` },
    { args: ['--password', CANARY] },
    { args: [`--db-password=${CANARY}`] },
    { command: `mysql --password ${CANARY} shop` },
    { file: `["--password", "${CANARY}"]` },
    { file: `args:\n  - --password\n  - ${CANARY}\n` },
    { file: `{"db":{"password":"${CANARY}"}}` },
    { file: `password: |\n  ${CANARY}\nport: 1` },
    { file: `<password>${CANARY}</password>` },
    { header: `Bearer ${CANARY}` },
    { file: `-----BEGIN RSA PRIVATE KEY-----\n${CANARY}\n-----END RSA PRIVATE KEY-----` },
    { manifest: { kind: 'Secret', data: { a: CANARY } } },
    { template: { stringData: { a: CANARY } } },
    { yaml: `kind: Secret\ndata:\n  a: ${CANARY}` },
  ];
  for (const object of secrets) {
    it(`hides the value in ${JSON.stringify(object)}, and says why`, () => {
      expect(shown(object)).to.include('hidden').and.not.include(CANARY);
    });
  }

  const harmless: object[] = [
    { 'app.yaml': 'automountServiceAccountToken: false\nreplicas: 2' },
    { automountServiceAccountToken: false },
    { plan: 'Basic subscription' },
    { file: 'plan: Basic subscription\ntlsSecret: shop-tls\nauth: Bearer authentication' },
    { tlsSecret: 'shop-tls', secretName: 'db', passwordPolicy: 'strict', bypass: 'cache' },
    { secretRef: { kind: 'Secret', name: 'db' } },
    { env: [{ name: 'DB_PASS', valueFrom: { secretKeyRef: { name: 'db', key: 'password' } } }] },
    { args: ['--password', '--verbose', '--token-file', '/etc/token', '--password=$(DB_PASS)'] },
  ];
  for (const object of harmless)
    it(`shows ${JSON.stringify(object)}`, () => expect(shown(object)).not.to.include('hidden'));

  it('hides a login in a header', () => {
    const login = btoa(`user:${CANARY}`);
    expect(shown({ header: `Basic ${login}` })).not.to.include(login);
  });

  it('hides the value alone, and shows the rest of its file', () => {
    expect(changesTo({ file: `host: db\nDB_PASS: ${CANARY}\nport: 5432` })[0]!.after).to.equal(
      '"host: db\nDB_PASS: [hidden: named like a secret]\nport: 5432"',
    );
  });
});
