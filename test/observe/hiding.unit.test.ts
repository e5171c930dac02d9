import { expect } from 'chai';
import * as fc from 'fast-check';
import { showDifferences } from '../../src/observe/diffs/diff.js';
import { differencesOf } from '../../src/observe/diffs/differences.js';
import { safeToShow } from '../../src/observe/hiding/failure.js';

const CANARY = 'c4nary-Value';

const changesTo = (object: object) => showDifferences(differencesOf(undefined, object), false).changes;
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
    ...['DBPASS', 'secretkey', 'JWT_KEY', 'apiKeys', 'passwords'].map(variable),
    ...['DB_PASS_PROD', 'JWT_SECRET_V2', 'API_TOKENS', 'PGPASS', 'DB_CREDS', 'bindpw'].map(variable),
    ...['STRIPE_KEY', 'TOKEN_GITHUB', 'REDIS_AUTH'].map(variable),
    ...[
      'port 6379\nrequirepass %\n',
      '  HTTP_Passwd %',
      "CREATE USER a WITH PASSWORD '%';",
      '<property name="password" value="%"/>',
      '<name>db.password</name>\n<value>%</value>',
      "define('DB_PASSWORD', '%');",
      'config["password"] = "%"',
      'password:\n  %\nport: 1',
      'password: % # for now',
      'curl -s -u admin:% https://db',
      'curl -H "Authorization: token %" https://db',
      'mysql -uroot -p% shop',
      'redis-cli -h db -a % ping',
      'docker login -u me -p % registry',
      "CREATE USER a IDENTIFIED BY '%';",
      'app:a/%@tcp(db)/shop',
      'password = """%"""',
      '<p>Password: %</p>',
      '<p>Password: % for the admin</p>',
      '<b>Password:</b> <code>%</code>',
      'password: "the % one"',
      'password: <%>',
      'passphrase: the cat and %',
      'passwords:\n  - first\n  - %\nport: 1',
      '{"apiKeys": ["first", "%"]}',
      '{"credentials": {"password": "%"}}',
      '{"name":"DB_PASS","value":"%"}',
      'items:\n- kind: Secret\n  data:\n    a: %',
    ].map((file) => ({ file: file.replace('%', CANARY) })),
    { password: { value: CANARY } },
    { header: { key: 'X-Api-Key', value: CANARY } },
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
    { page: '<p>Password: at least eight characters</p>\n<li>API key: see the settings page</li>' },
    { page: '<label>Password:</label> <input type="password" name="password">' },
    { help: 'Password: 8 characters or more\nToken: enter the one from your mail' },
    { 'password-policy.yaml': 'length: 12', 'reset-password.html': '<h1>Reset</h1>' },
    {
      file: 'automountServiceAccountToken: false # why\ntlsSecret: shop-tls # ours\npassword:\n  length: 12',
    },
    { file: 'data:\n  a: 1\nref:\n  kind: Secret\n  name: db' },
    { args: ['--kubeconfig', '/etc/kubernetes/config'] },
    { file: 'plan: Basic subscription\ntlsSecret: shop-tls\nauth: Bearer authentication' },
    { tlsSecret: 'shop-tls', secretName: 'db', passwordPolicy: 'strict', bypass: 'cache' },
    { file: 'location / {\n  proxy_pass http://web:8080;\n  fastcgi_pass php:9000;\n}' },
    { file: 'PasswordAuthentication no\npassword_encryption = scram-sha-256\nuse_token: yes\nPWD=/app' },
    { file: 'mysql --password="$PW" -p$PW\ntoken=$(cat /run/token)\nurl: postgres://app:${DB_PASS}@db/app' },
    { file: '{"token": {"ttl": 30}, "secrets": ["db", "tls"], "max_tokens": 100}' },
    { topologyKey: 'kubernetes.io/hostname', CACHE_KEY: 'orders-v2', key: CANARY, PUBLIC_KEY: CANARY },
    { 'cert-manager.io/inject-ca-from-secret': 'shop/ca', passwordChangedAt: '2026-01-01' },
    { tls: { secret: 'shop-tls' }, authSecret: 'basic-auth' },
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
    const { lines } = changesTo({ file: `host: db\nDB_PASS: ${CANARY}\nport: 5432` })[0]!;
    expect(lines!.map(({ text }) => text)).to.deep.equal([
      'host: db',
      'DB_PASS: [hidden: named like a secret]',
      'port: 5432',
    ]);
  });
});

describe("a server's message", () => {
  it('can be shown whatever follows a name like that of a secret', () => {
    const unit = fc.constantFrom(...'token|--password|: |=| |\n|- |"|\'|\\|[|]|{|}|<|>|a'.split('|'));
    fc.assert(
      fc.property(fc.string({ unit }), (message) => void safeToShow(message)),
      { seed: 7, numRuns: 3000 },
    );
  });

  for (const message of [
    'spec.token: Required value',
    'metadata.name: Invalid value: "Bad_Name": a lowercase RFC 1123 subdomain must consist of lower case letters',
    'spec.clusterIPs[0]: Invalid value: "10.0.0.300": must be a valid IP address',
    'failed to get secret: secrets "db" not found',
    'you must provide labels: {"owner", "team"}',
    'spec.replicas: Invalid value: -1: must not be negative',
  ])
    it(`stays whole: ${message}`, () => expect(safeToShow(message)).to.equal(message));

  for (const message of [
    'expected string, got &value.valueUnstructured{Value:918273}',
    'spec.password: Invalid value: 918273: too short',
    'spec.apiKey: Unsupported value: "918273": supported values: "a"',
    'spec.token: Invalid value: "918273": spec.token in body must be of type uuid: "918273"',
    'spec.env[0].value: Invalid value: "918273": too short',
    'spec.passwords[1]: Invalid value: "918273": too short',
    'spec.url: Invalid value: "db://app:918273@db": no such scheme',
    'patch: Invalid value: "map[data:map[a:918273]]": cannot convert',
    'denied, password: x918273 is too weak',
    'denied: {"pin": "918273"}',
  ])
    it(`loses the value in: ${message}`, () => expect(safeToShow(message)).not.to.include('918273'));
});
