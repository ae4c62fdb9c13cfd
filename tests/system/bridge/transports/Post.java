import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Path;

/** Posts each file to the address with the built-in client as it comes, and prints the replies. */
public class Post {
    public static void main(String[] arguments) throws Exception {
        HttpClient client = HttpClient.newHttpClient();
        for (int n = 1; n < arguments.length; n++) {
            HttpRequest request = HttpRequest.newBuilder(URI.create(arguments[0]))
                    .POST(HttpRequest.BodyPublishers.ofFile(Path.of(arguments[n])))
                    .build();
            System.out.write(client.send(request, HttpResponse.BodyHandlers.ofByteArray()).body());
            System.out.println();
        }
    }
}
