import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.apache.lucene.analysis.Analyzer;
import org.apache.lucene.analysis.CharArraySet;
import org.apache.lucene.analysis.LowerCaseFilter;
import org.apache.lucene.analysis.StopFilter;
import org.apache.lucene.analysis.util.CharTokenizer;
import org.apache.lucene.document.Field;
import org.apache.lucene.document.TextField;
import org.apache.lucene.index.DirectoryReader;
import org.apache.lucene.index.IndexWriter;
import org.apache.lucene.index.IndexWriterConfig;
import org.apache.lucene.index.LogDocMergePolicy;
import org.apache.lucene.index.Term;
import org.apache.lucene.search.BooleanClause.Occur;
import org.apache.lucene.search.BooleanQuery;
import org.apache.lucene.search.IndexSearcher;
import org.apache.lucene.search.PhraseQuery;
import org.apache.lucene.search.Query;
import org.apache.lucene.search.TermQuery;
import org.apache.lucene.search.TopScoreDocCollectorManager;
import org.apache.lucene.store.Directory;
import org.apache.lucene.store.MMapDirectory;
import org.apache.lucene.util.Version;

/**
 * Lucene for lucene.py. With FOLDER and CORPUS it builds an index. With FOLDER alone it prints its version,
 * then answers each line of "kind, k, queries", tab-separated, with a line a query: nanoseconds, then the hits.
 */
public class LuceneDriver {
    private static final String FIELD = "text";

    public static void main(String[] arguments) throws IOException {
        try (var folder = new MMapDirectory(Path.of(arguments[0]))) {
            if (arguments.length > 1) {
                build(folder, Path.of(arguments[1]));
            } else {
                answer(folder);
            }
        }
    }

    private static void build(Directory folder, Path corpus) throws IOException {
        var analyzer = new Analyzer() {
            @Override
            protected TokenStreamComponents createComponents(String field) {
                var words = CharTokenizer.fromTokenCharPredicate(Character::isLetterOrDigit);
                var stopWords = new CharArraySet(List.of("a"), false);
                return new TokenStreamComponents(words, new StopFilter(new LowerCaseFilter(words), stopWords));
            }
        };
        // This policy merges only neighbours, so a document's number stays its line in the corpus.
        var config = new IndexWriterConfig(analyzer).setRAMBufferSizeMB(1024).setMergePolicy(new LogDocMergePolicy());
        try (var writer = new IndexWriter(folder, config); var lines = Files.newBufferedReader(corpus)) {
            for (String line; (line = lines.readLine()) != null; ) {
                writer.addDocument(List.of(new TextField(FIELD, line, Field.Store.NO)));
            }
            writer.forceMerge(1);
        }
    }

    private static void answer(Directory folder) throws IOException {
        var searcher = new IndexSearcher(DirectoryReader.open(folder));
        searcher.setQueryCache(null);
        System.out.println(Version.LATEST);
        var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String request; (request = requests.readLine()) != null; ) {
            String[] parts = request.split("\t", -1);
            int k = Integer.parseInt(parts[1]);
            var reply = new StringBuilder();
            for (int n = 2; n < parts.length; n++) {
                long start = System.nanoTime();
                // Counting stops at k hits, which lets it skip from then on.
                var top = searcher.search(query(parts[0], parts[n].split(" ")), new TopScoreDocCollectorManager(k, k));
                reply.append(System.nanoTime() - start);
                for (var hit : top.scoreDocs) {
                    reply.append(' ').append(hit.doc);
                }
                reply.append('\n');
            }
            System.out.print(reply);
            System.out.flush();
        }
    }

    private static Query query(String kind, String[] words) {
        if (kind.equals("phrase")) {
            return new PhraseQuery(FIELD, words);
        }
        var query = new BooleanQuery.Builder();
        for (String word : words) {
            query.add(new TermQuery(new Term(FIELD, word)), kind.equals("all") ? Occur.MUST : Occur.SHOULD);
        }
        return query.build();
    }
}
