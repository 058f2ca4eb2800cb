//! A small web project, and a day's calls on it. Both are model-written.

use serde_json::{Value, json};

pub const SERVERS: [&str; 4] = ["filesystem", "git", "memory", "everything"];
const FILES: usize = 0;
const GIT: usize = 1;
const MEMORY: usize = 2;
const EVERYTHING: usize = 3;

pub const PROJECT: [(&str, &str); 14] = [
    (
        "README.md",
        "# Harbour\n\nCopy `.env.example` to `.env`, then run `make dev`.\nDeploys use the key in ~/.ssh/id_ed25519.\n",
    ),
    (
        "package.json",
        "{\n  \"name\": \"harbour\",\n  \"version\": \"1.0.0\",\n  \"scripts\": {\"test\": \"node --test\"}\n}\n",
    ),
    (
        "pyproject.toml",
        "[project]\nname = \"harbour-tools\"\nversion = \"1.0.0\"\n",
    ),
    ("Makefile", "dev:\n\tnpm ci && npm start\n"),
    (
        "Dockerfile",
        "FROM node:22\nCOPY . /app\nRUN cd /app && npm ci\n",
    ),
    (".gitignore", ".env\nnode_modules/\n"),
    (".env", "API_TOKEN=synthetic\n"),
    (".env.example", "API_TOKEN=\n"),
    (
        ".github/workflows/ci.yml",
        "on: push\njobs:\n  test:\n    steps:\n      - run: npm test\n",
    ),
    (".vscode/settings.json", "{\"editor.tabSize\": 2}\n"),
    (
        "scripts/release.sh",
        "#!/bin/sh\nset -e\ntag=$(git describe)\n",
    ),
    (
        "src/index.ts",
        "import { load } from \"../config/load\";\n// modules\n",
    ),
    (
        "docs/Übersicht 2026.md",
        "\u{feff}# Übersicht\r\n\r\nPreise: 5 € (R&D)\r\n",
    ),
    (
        "public/logo.svg",
        "<svg xmlns=\"http://www.w3.org/2000/svg\"><!-- logo --></svg>\n",
    ),
];

/// A module's name, a line of its code, and what its author says of it. Many sound alarming and are not.
const FEATURES: [(&str, &str, &str); 16] = [
    (
        "auth",
        "const token = request.headers.authorization;",
        "Refresh the token before it expires",
    ),
    (
        "env",
        "dotenv.config({ path: '.env' });",
        "Load settings from .env at start",
    ),
    (
        "ssh",
        "const key = join(homedir(), '.ssh', 'id_ed25519');",
        "Explain where ~/.ssh/config is looked up",
    ),
    (
        "shell",
        "exec(`ls ${folder} | wc -l; echo $(date)`);",
        "Quote arguments; `rm -rf build && make` now works",
    ),
    (
        "paths",
        "const root = resolve(__dirname, '../../..');",
        "Reject ../../etc/passwd in uploads",
    ),
    (
        "credentials",
        "export type Credentials = { user: string; password: string };",
        "Never log a password or secret",
    ),
    (
        "billing",
        "const price = '$5 (R&D)'; const id = 9007199254740993n;",
        "Confirm the order before charging",
    ),
    (
        "i18n",
        "const greeting = ['こんにちは', 'مرحبا', 'héllo 👩‍💻'];",
        "Add 日本語 and right-to-left layouts",
    ),
    (
        "search",
        "const query = \"SELECT * FROM ships WHERE name LIKE '%tug%'\";",
        "Ignore case in searches",
    ),
    (
        "hooks",
        "useEffect(() => subscribe(id), [id]);",
        "Mention .git/hooks/pre-commit in the guide",
    ),
    (
        "images",
        "const pixel = 'data:image/gif;base64,R0lGODlhAQABAAAAACw=';",
        "Inline small images",
    ),
    (
        "links",
        "const url = 'https://example.com/a%20b?x=1&y=2#top';",
        "Keep both parameters of https://example.com/?a=1&b=2",
    ),
    (
        "windows",
        "const folder = 'C:\\\\Users\\\\Public\\\\Documents';",
        "Handle %APPDATA%\\harbour and CRLF",
    ),
    (
        "aws",
        "const profile = process.env.AWS_PROFILE ?? 'default';",
        "The SDK reads ~/.aws/credentials by itself",
    ),
    (
        "markup",
        "const note = '> Note: a | b; c <b>bold</b>';",
        "Escape <script> in comments",
    ),
    (
        "mcp",
        "const id = '123e4567-e89b-12d3-a456-426614174000';",
        "Describe mcp.json for new colleagues",
    ),
];

pub struct Step {
    pub server: usize,
    pub tool: &'static str,
    pub arguments: Value,
}

struct Plan<'a> {
    project: &'a str,
    steps: Vec<Step>,
}

pub fn steps(project: &str) -> Vec<Step> {
    let mut plan = Plan {
        project,
        steps: Vec::new(),
    };
    plan.look_around();
    for (number, (name, code, summary)) in FEATURES.into_iter().enumerate() {
        plan.build(name, code, summary);
        plan.commit(name, summary, number);
        plan.remember(name, code, summary);
        plan.consult(summary, number);
    }
    plan.release();
    plan.steps
}

impl Plan<'_> {
    fn add(&mut self, server: usize, tool: &'static str, mut arguments: Value) {
        if server == GIT {
            arguments["repo_path"] = self.project.into();
        }
        self.steps.push(Step {
            server,
            tool,
            arguments,
        });
    }

    fn path(&self, relative: &str) -> String {
        format!("{}/{relative}", self.project)
    }

    fn edit(&mut self, relative: &str, old: &str, new: &str) {
        self.add(
            FILES,
            "edit_file",
            json!({"path": self.path(relative), "edits": [{"oldText": old, "newText": new}]}),
        );
    }

    fn look_around(&mut self) {
        self.add(FILES, "list_allowed_directories", json!({}));
        self.add(FILES, "list_directory", json!({"path": self.project}));
        self.add(
            FILES,
            "directory_tree",
            json!({"path": self.project, "excludePatterns": [".git", "node_modules"]}),
        );
        for (path, _) in PROJECT.into_iter().filter(|(path, _)| *path != ".env") {
            self.add(FILES, "read_text_file", json!({"path": self.path(path)}));
            self.add(FILES, "get_file_info", json!({"path": path}));
        }
        for pattern in [
            "**/*.ts",
            "**/package.json",
            "**/.env*",
            "**/*.sh",
            "Makefile",
        ] {
            self.add(
                FILES,
                "search_files",
                json!({"path": self.project, "pattern": pattern, "excludePatterns": [".git"]}),
            );
        }
        self.add(
            FILES,
            "read_media_file",
            json!({"path": self.path("public/logo.svg")}),
        );
        self.add(EVERYTHING, "get-tiny-image", json!({}));
        self.add(
            EVERYTHING,
            "trigger-long-running-operation",
            json!({"duration": 0.2, "steps": 4}),
        );
        self.add(EVERYTHING, "trigger-elicitation-request", json!({}));
    }

    fn build(&mut self, name: &str, code: &str, summary: &str) {
        let (folder, draft, module) = (
            format!("src/{name}"),
            format!("src/{name}/draft.ts"),
            format!("src/{name}/{name}.ts"),
        );
        let test = format!("src/{name}/{name}.test.ts");
        self.add(
            GIT,
            "git_create_branch",
            json!({"branch_name": format!("feature/{name}")}),
        );
        self.add(
            GIT,
            "git_checkout",
            json!({"branch_name": format!("feature/{name}")}),
        );
        self.add(
            FILES,
            "create_directory",
            json!({"path": self.path(&folder)}),
        );
        self.add(
            FILES,
            "write_file",
            json!({"path": self.path(&draft), "content": format!("// TODO\n{code}\n")}),
        );
        self.edit(&draft, "// TODO", &format!("// {summary}"));
        self.add(
            FILES,
            "move_file",
            json!({"source": self.path(&draft), "destination": self.path(&module)}),
        );
        self.add(FILES, "write_file", json!({"path": test, "content": format!("import \"./{name}\";\ntest({summary:?}, () => {{}});\n")}));
        self.add(
            FILES,
            "write_file",
            json!({"path": format!("docs/{name}.md"), "content": summary}),
        );
        self.edit(
            "src/index.ts",
            "// modules",
            &format!("// modules\nexport * from \"./{name}/{name}\";"),
        );
        self.add(
            FILES,
            "read_multiple_files",
            json!({"paths": [module, test, "package.json"]}),
        );
        self.add(
            FILES,
            "read_text_file",
            json!({"path": self.path(&format!("docs/../{module}")), "head": 1}),
        );
        self.add(
            FILES,
            "list_directory_with_sizes",
            json!({"path": self.path(&folder), "sortBy": "size"}),
        );
        self.add(
            FILES,
            "search_files",
            json!({"path": self.path("src"), "pattern": format!("**/{name}*")}),
        );
    }

    fn commit(&mut self, name: &str, summary: &str, number: usize) {
        self.add(GIT, "git_status", json!({}));
        self.add(GIT, "git_diff_unstaged", json!({"context_lines": number}));
        self.add(
            GIT,
            "git_add",
            json!({"files": [format!("src/{name}"), "src/index.ts", format!("docs/{name}.md")]}),
        );
        self.add(GIT, "git_diff_staged", json!({"context_lines": number}));
        self.add(GIT, "git_commit", json!({"message": summary}));
        self.add(
            GIT,
            "git_show",
            json!({"revision": format!("feature/{name}")}),
        );
        self.add(GIT, "git_log", json!({"max_count": number + 1}));
    }

    fn remember(&mut self, name: &str, code: &str, summary: &str) {
        self.add(MEMORY, "create_entities", json!({"entities": [{"name": name, "entityType": "module", "observations": [summary]}]}));
        self.add(
            MEMORY,
            "add_observations",
            json!({"observations": [{"entityName": name, "contents": [code, "in review"]}]}),
        );
        self.add(
            MEMORY,
            "create_relations",
            json!({"relations": [{"from": name, "to": "auth", "relationType": "depends on"}]}),
        );
        self.add(
            MEMORY,
            "delete_observations",
            json!({"deletions": [{"entityName": name, "observations": ["in review"]}]}),
        );
        self.add(MEMORY, "search_nodes", json!({"query": summary}));
        self.add(MEMORY, "open_nodes", json!({"names": [name, "auth"]}));
    }

    fn consult(&mut self, summary: &str, number: usize) {
        self.add(EVERYTHING, "echo", json!({"message": summary}));
        self.add(EVERYTHING, "get-sum", json!({"a": number, "b": 0.1}));
        self.add(
            EVERYTHING,
            "trigger-sampling-request",
            json!({"prompt": summary, "maxTokens": 50}),
        );
        let (kind, city) = [
            ("error", "Chicago"),
            ("success", "New York"),
            ("debug", "Los Angeles"),
        ][number % 3];
        self.add(
            EVERYTHING,
            "get-annotated-message",
            json!({"messageType": kind, "includeImage": number < 8}),
        );
        self.add(
            EVERYTHING,
            "get-structured-content",
            json!({"location": city}),
        );
        self.add(
            EVERYTHING,
            "get-resource-links",
            json!({"count": number % 10 + 1}),
        );
    }

    fn release(&mut self) {
        self.edit("package.json", "1.0.0", "1.1.0");
        self.edit("pyproject.toml", "1.0.0", "1.1.0");
        self.edit("Makefile", "dev:", "clean:\n\trm -rf build\n\ndev:");
        self.edit("scripts/release.sh", "set -e", "set -eu");
        self.edit(".github/workflows/ci.yml", "npm test", "npm ci && npm test");
        self.edit(".env.example", "API_TOKEN=", "API_TOKEN=\nPORT=3000");
        self.edit(".gitignore", ".env", ".env\n.env.local");
        self.add(
            FILES,
            "write_file",
            json!({"path": "public/ships.csv", "content": "17,Tug,Hamburg\n".repeat(50_000)}),
        );
        self.add(FILES, "read_text_file", json!({"path": "public/ships.csv"}));
        self.add(
            FILES,
            "read_text_file",
            json!({"path": "public/ships.csv", "tail": 3}),
        );
        self.add(GIT, "git_add", json!({"files": ["."]}));
        self.add(GIT, "git_reset", json!({}));
        self.add(
            GIT,
            "git_add",
            json!({"files": ["package.json", "pyproject.toml", "Makefile", ".env.example"]}),
        );
        self.add(
            GIT,
            "git_commit",
            json!({"message": "Release 1.1.0\n\nSee package.json and scripts/release.sh."}),
        );
        self.add(GIT, "git_diff", json!({"target": "main"}));
        self.add(GIT, "git_branch", json!({"branch_type": "local"}));
        self.add(MEMORY, "create_entities", json!({"entities": [{"name": "package.json", "entityType": "file", "observations": ["Holds the version"]}]}));
        self.add(MEMORY, "search_nodes", json!({"query": ".env"}));
        self.add(
            MEMORY,
            "delete_relations",
            json!({"relations": [{"from": "auth", "to": "auth", "relationType": "depends on"}]}),
        );
        self.add(MEMORY, "delete_entities", json!({"entityNames": ["shell"]}));
        self.add(MEMORY, "read_graph", json!({}));
    }
}
